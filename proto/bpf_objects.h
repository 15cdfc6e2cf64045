/* What the daemon and its clients both need to know of the kernel's BPF objects. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/*
 * Whether /proc shows that a descriptor is no BPF "map" or "prog". The kernel fills in whichever
 * information fits a descriptor, and does not say which.
 */
static inline bool is_other_than_bpf(int fd, const char *kind)
{
	char path[32], target[32] = "", wanted[32];

	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	(void)snprintf(wanted, sizeof(wanted), "anon_inode:bpf-%s", kind);
	return readlink(path, target, sizeof(target) - 1) > 0 && strcmp(target, wanted) != 0;
}

/*
 * Whether the kernel stack starts in the program itself, as the event saves no registers. See
 * bpf_get_stackid_raw_tp() in the kernel.
 */
static inline bool program_starts_stack(unsigned type)
{
	return type == BPF_PROG_TYPE_TRACING || type == BPF_PROG_TYPE_LSM ||
	       type == BPF_PROG_TYPE_RAW_TRACEPOINT ||
	       type == BPF_PROG_TYPE_RAW_TRACEPOINT_WRITABLE;
}
