/* Opens and loads the daemon's BPF object. Only for daemon/kernel. Safe on any thread. */
#pragma once

#include "daemon/kernel/kernel.h"
#include "tracer.skel.h"

DEFINE_CLEANUP(struct tracer_bpf *, tracer_bpf__destroy)

/* Whether a map of the object is one that all its loads share. */
bool loader_map_is_shared(const struct tracer_bpf *object, const struct bpf_map *map);

/* Opens the object with no program enabled. It shares the maps of `first`, if given. */
int loader_open(const struct tracer_bpf *first, struct kernel_features features,
		struct tracer_bpf **out);

/* Enables native_tracer_entry as a program of the given kind. */
int loader_enable_entry(struct tracer_bpf *object, const struct program_kind *kind);
