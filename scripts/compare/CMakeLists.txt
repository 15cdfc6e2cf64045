# scripts/demo builds this against an installed stackd. The tests' build has it for the linters.
stackd_bpf_object(compare compare.bpf.c)
add_executable(compare compare.c)
target_link_libraries(compare PRIVATE compare_skel stackd)
