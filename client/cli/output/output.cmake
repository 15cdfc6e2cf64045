# What the formats add to stackctl_parts beside their C files.

set(generated ${CMAKE_CURRENT_BINARY_DIR}/pprof)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/pprof.pb-c.c ${generated}/pprof.pb-c.h
	COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_LIST_DIR} --c_out=${generated} pprof.proto
	DEPENDS ${CMAKE_CURRENT_LIST_DIR}/pprof.proto VERBATIM)
target_sources(stackctl_parts PRIVATE ${generated}/pprof.pb-c.c)
target_include_directories(stackctl_parts SYSTEM PRIVATE ${generated})
target_link_libraries(stackctl_parts PUBLIC PkgConfig::protobuf PkgConfig::zlib)

file(GLOB page CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/page/*)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/html.c PROPERTIES
	COMPILE_DEFINITIONS PAGE_FOLDER="${CMAKE_CURRENT_LIST_DIR}/page" OBJECT_DEPENDS "${page}")
