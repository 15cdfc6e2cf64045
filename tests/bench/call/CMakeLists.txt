stackd_bpf_object(bench_call call.bpf.c)
add_executable(bench_call call.c)
# The helper needs frame pointers, and both must walk the same frames.
target_compile_options(bench_call PRIVATE -O2 -fno-omit-frame-pointer -fno-optimize-sibling-calls)
target_link_libraries(bench_call PRIVATE stackd bench_call_skel)
