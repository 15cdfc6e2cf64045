file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(daemon_stacks STATIC ${sources})
target_link_libraries(daemon_stacks PUBLIC daemon_process daemon_kernel_symbols stackd_proto
	PkgConfig::zlib)
