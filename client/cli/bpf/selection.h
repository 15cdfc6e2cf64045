/* What selection.bpf.h and record/selection.c share. */
#pragma once

#include <linux/types.h>

#define MAX_CGROUPS 32

/* The start time keeps a reused pid from matching. */
struct process_key {
	__u64 tgid;
	__u64 start_time;
};

enum selection_mode {
	SELECT_NONE,
	SELECT_PID,
	SELECT_CGROUP,
	SELECT_ALL,
	SELECT_COMMAND,
};

/* The only value of the `selection` map. */
struct selection_state {
	__u32 mode;
	__u32 pid; /* of the command, in stackctl's pid namespace */
	__u64 cgroup_count;
	__u64 listed_ns; /* a process that has started since is not the one that was listed */
	/* Who stackctl is, as the kernel sees it. */
	__u64 own_namespace;
	__u32 own_level;
	__u32 own_tgid;
	__u64 unfollowed; /* descendants for which there was no room */
};
