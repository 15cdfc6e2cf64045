add_subdirectory(driver)
add_subdirectory(formats)
add_subdirectory(${PROJECT_SOURCE_DIR}/scripts/compare compare)
add_subdirectory(library)
add_subdirectory(relocate)

# All that the integration tests in a guest run.
add_custom_target(guest_programs)
add_dependencies(guest_programs stackd_daemon stackd-worker stackctl stackd-alloc stackd-run
	test_client kernel_accepts task_iterator)
