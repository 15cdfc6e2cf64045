/*
 * Kinds of client program. A program array takes only an entry of exactly the kind of the programs
 * that use it: see bpf_prog_map_compatible() in Linux's kernel/bpf/core.c.
 */
#pragma once

#include "daemon/bpf/kernel.h"

#define KIND_NAME_SIZE 192

/* Returns -EBADF if `fd` is not a BPF program. */
int kind_of_program(struct kernel *kernel, int fd, struct program_kind *out);

/*
 * Names a kind, as in "raw_tp", "uprobe_multi_sleepable" or "fentry_vfs_read". Returns NULL if it
 * is served, and otherwise why not and what to use.
 */
const char *kind_name(const struct program_kind *kind, char name[KIND_NAME_SIZE]);

bool kind_is_iterator(const struct program_kind *kind);
