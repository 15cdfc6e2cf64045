foreach(command alloc doctor profile run trace waits)
	stackd_bpf_object(stackctl_${command} bpf/${command}.bpf.c)
	list(APPEND skeletons stackctl_${command}_skel)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS */*.c arch/${CMAKE_SYSTEM_PROCESSOR}/*.c)
list(FILTER sources EXCLUDE REGEX "\\.bpf\\.c$")
add_library(stackctl_parts STATIC ${sources})
target_include_directories(stackctl_parts PRIVATE ${UTHASH_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
# The static library, so that stackctl runs from any prefix with no search path.
target_link_libraries(stackctl_parts PUBLIC
	stackd_static stackd_diagnosis stackd_sandbox ${skeletons}
	PkgConfig::dw PkgConfig::elf PkgConfig::json PkgConfig::ncurses PkgConfig::seccomp PkgConfig::zlib iberty ${DECODER_LIBRARY})
include(output/output.cmake)

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
	OUTPUT_VARIABLE bin_to_lib)
set_source_files_properties(record/preload.c PROPERTIES
	COMPILE_DEFINITIONS STACKD_BIN_TO_LIB="${bin_to_lib}")

add_executable(stackctl main.c)
add_dependencies(stackctl stackd-alloc stackd-run)
target_link_libraries(stackctl PRIVATE stackctl_parts)

install(TARGETS stackctl)
install(FILES stackctl.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES stackctl.bash
	DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME stackctl)
