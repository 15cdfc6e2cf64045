# What the Go client's tests load and trace. It is built here because a guest would compile too slowly.
list(APPEND STACKD_BPF_FLAGS -DSTACKD_NO_WEAK)
stackd_bpf_object(go_probes probes.bpf.c)

add_executable(go_target target.c)
target_compile_options(go_target PRIVATE -g -O2 -fomit-frame-pointer -fno-optimize-sibling-calls)
