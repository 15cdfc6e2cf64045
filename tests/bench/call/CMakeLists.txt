stackd_bpf_object(bench_call call.bpf.c)
stackd_bpf_object(bench_malloc malloc.bpf.c)

# The helper needs frame pointers, and both must walk the same frames.
add_library(bench_chain STATIC chain.c)
target_compile_options(bench_chain PUBLIC -O2 -fno-omit-frame-pointer -fno-optimize-sibling-calls)

add_executable(bench_call call.c)
target_link_libraries(bench_call PRIVATE stackd bench_chain bench_call_skel)

add_executable(bench_malloc malloc.c)
target_compile_definitions(bench_malloc PRIVATE BENCH_INPUT="${CMAKE_CURRENT_SOURCE_DIR}/compiled.cc")
target_link_libraries(bench_malloc PRIVATE stackd bench_chain bench_call_skel bench_malloc_skel)

add_executable(bench_bystander bystander.c)
target_link_libraries(bench_bystander PRIVATE stackd bench_call_skel)
