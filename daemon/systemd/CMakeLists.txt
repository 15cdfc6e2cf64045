file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(daemon_systemd STATIC ${sources})
target_link_libraries(daemon_systemd PUBLIC daemon_base)
