include(CMakePackageConfigHelpers)

# The code with its internal symbols, for the two libraries and the unit tests.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(stackd_internal STATIC ${sources})
set_target_properties(stackd_internal PROPERTIES C_VISIBILITY_PRESET hidden)
target_include_directories(stackd_internal PRIVATE ${UTHASH_INCLUDE_DIR})
target_link_libraries(stackd_internal PUBLIC stackd_proto PkgConfig::bpf Threads::Threads)

# One object whose hidden symbols are local, so that none can clash with a program's own.
add_custom_command(OUTPUT libstackd.o
	COMMAND ${CMAKE_LINKER} -r -o libstackd.o
		--whole-archive $<TARGET_FILE:stackd_internal>
		--no-whole-archive $<TARGET_FILE:stackd_proto>
	COMMAND ${CMAKE_OBJCOPY} --localize-hidden libstackd.o
	DEPENDS stackd_internal stackd_proto VERBATIM)

add_library(stackd_static STATIC ${CMAKE_CURRENT_BINARY_DIR}/libstackd.o)
set_target_properties(stackd_static PROPERTIES
	OUTPUT_NAME stackd LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
target_link_libraries(stackd_static INTERFACE Threads::Threads
	$<BUILD_INTERFACE:PkgConfig::json> $<INSTALL_INTERFACE:PkgConfig::stackd_json>)

set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/libstackd.map)
add_library(stackd SHARED $<TARGET_OBJECTS:stackd_internal>)
set_target_properties(stackd PROPERTIES
	SOVERSION 1 VERSION 1.${PROJECT_VERSION_MINOR}.${PROJECT_VERSION_PATCH}
	LINKER_LANGUAGE C LINK_DEPENDS ${version_script})
target_link_options(stackd PRIVATE -Wl,--version-script=${version_script})
target_link_libraries(stackd PRIVATE stackd_proto PkgConfig::bpf Threads::Threads)

foreach(library stackd stackd_static)
	target_include_directories(${library} INTERFACE
		$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
		$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
	# The inline functions of bind.h call libbpf.
	target_link_libraries(${library} INTERFACE
		$<BUILD_INTERFACE:PkgConfig::bpf> $<INSTALL_INTERFACE:PkgConfig::stackd_libbpf>)
endforeach()

install(TARGETS stackd stackd_static EXPORT stackdTargets)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/stackd TYPE INCLUDE)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/stackd)
write_basic_package_version_file(stackdConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT stackdTargets NAMESPACE stackd:: DESTINATION ${package_dir})
install(FILES stackdConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/stackdConfigVersion.cmake
	DESTINATION ${package_dir})

# stackd.pc finds its prefix from its own place. Outside /usr, where the dynamic linker may not
# look, it also gives programs a run path.
set(pc_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${pc_dir} OUTPUT_VARIABLE pc_to_prefix)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${pc_dir}
	OUTPUT_VARIABLE pc_to_include)
configure_file(stackd.pc.in system/stackd.pc @ONLY)
set(pc_rpath "-Wl,-rpath,\${libdir} ")
configure_file(stackd.pc.in private/stackd.pc @ONLY)
install(CODE "
	set(stackd_pc_flavour private)
	if(CMAKE_INSTALL_PREFIX STREQUAL /usr)
		set(stackd_pc_flavour system)
	endif()")
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/\${stackd_pc_flavour}/stackd.pc"
	DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
