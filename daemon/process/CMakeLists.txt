file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(daemon_process STATIC ${sources})
target_link_libraries(daemon_process PUBLIC daemon_config daemon_kernel daemon_objects daemon_runtimes daemon_unwind)
