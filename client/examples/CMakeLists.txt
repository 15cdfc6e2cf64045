stackd_bpf_object(stackcount stackcount.bpf.c)
add_executable(stackcount stackcount.c)
target_link_libraries(stackcount PRIVATE stackcount_skel stackd)
