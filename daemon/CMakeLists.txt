foreach(part IN ITEMS base cfi symbols objects worker unwind kernel process stacks config service
		systemd)
	add_subdirectory(${part})
endforeach()
