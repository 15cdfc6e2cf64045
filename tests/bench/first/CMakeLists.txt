stackd_bpf_object(bench_first first.bpf.c)
add_executable(bench_first first.c)
target_link_libraries(bench_first PRIVATE stackd bench_first_skel)
