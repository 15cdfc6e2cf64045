file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(daemon_kernel STATIC ${sources})
target_link_libraries(daemon_kernel PUBLIC daemon_base PkgConfig::bpf PRIVATE tracer_skel)
