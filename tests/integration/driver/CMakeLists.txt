add_executable(kernel_accepts kernel_accepts.c)
target_link_libraries(kernel_accepts PRIVATE PkgConfig::bpf)

stackd_bpf_object(driver driver.bpf.c)
add_executable(test_client attach.c main.c programs.c session.c turns.c)
# Every command has the same parameters, and few need them all.
target_compile_options(test_client PRIVATE -Wno-unused-parameter)
target_link_libraries(test_client PRIVATE driver_skel stackd_static PkgConfig::json)

add_executable(refusing refusing.c)
target_link_libraries(refusing PRIVATE PkgConfig::seccomp)

stackd_bpf_object(bind_kind bind_kind.bpf.c)
add_executable(bind_kind bind_kind.c)
target_link_libraries(bind_kind PRIVATE bind_kind_skel stackd_static)

stackd_bpf_object(task_iterator task_iterator.bpf.c)
add_executable(task_iterator task_iterator.c)
target_link_libraries(task_iterator PRIVATE task_iterator_skel stackd_static)
