/* Opens and loads the daemon's BPF object. Only for daemon/bpf. Safe on any thread. */
#pragma once

#include "bpf/abi/mirror.h"
#include "daemon/bpf/kernel.h"
#include "tracer.skel.h"

DEFINE_CLEANUP(struct tracer_bpf *, tracer_bpf__destroy)

/* Whether a map of the object is one that all its loads share. */
bool loader_map_is_shared(const struct tracer_bpf *object, const struct bpf_map *map);

/* Call this first. Returns the descriptor for `types_fd` in struct kernel. */
int loader_prepare(const char *kernel_btf);

/* Opens the object with no program enabled. It shares the maps of `kernel`, if that has any. */
int loader_open(const struct kernel *kernel, struct tracer_bpf **out);

/* Runs one of the daemon's own programs. Returns its result, or why it could not be run. */
int kernel_run(const struct bpf_program *program, void *args, size_t size);
