/* What selection.bpf.h and record/selection.c share. */
#pragma once

#include <linux/types.h>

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
	__u32 pid; /* of the process or the command, in stackctl's pid namespace */
	/* Who stackctl is, as the kernel sees it. */
	__u64 own_namespace;
	__u32 own_level;
	__u32 own_tgid;
	__u64 unfollowed; /* descendants of the command for which there was no room */
};
