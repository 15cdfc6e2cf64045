add_executable(write_format write_format.c)
target_link_libraries(write_format PRIVATE stackctl_parts)
target_link_options(write_format PRIVATE -Wl,--wrap=stackd_stack_frame)
