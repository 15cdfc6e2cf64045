stackd_bpf_object(bench_stream stream.bpf.c)
add_executable(bench_stream stream.c stacks.c)
target_compile_options(bench_stream PRIVATE -O2 -fno-optimize-sibling-calls)
target_link_libraries(bench_stream PRIVATE stackd bench_stream_skel)
