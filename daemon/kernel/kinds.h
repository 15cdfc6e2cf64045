/* Kinds of client program. A program array takes only an entry of its users' very kind. */
#pragma once

#include "daemon/kernel/kernel.h"

#define KIND_NAME_SIZE 192

/* Returns -EBADF if `fd` is not a BPF program. */
int kind_of_program(struct kernel *kernel, int fd, struct program_kind *out);

/*
 * Names a kind, as in "raw_tp", "uprobe_multi_sleepable" or "fentry_vfs_read". Returns false for
 * one that doesn't trace, and so has no stack to ask for.
 */
bool kind_name(const struct program_kind *kind, char name[KIND_NAME_SIZE]);
