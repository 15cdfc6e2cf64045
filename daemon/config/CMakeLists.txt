file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(daemon_config STATIC ${sources})
target_link_libraries(daemon_config PUBLIC daemon_base PkgConfig::json)
