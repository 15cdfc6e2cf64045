/* What offcpu.bpf.c and commands/offcpu.c share. */
#pragma once

#include "client/cli/bpf/totals.h"

enum {
	OFFCPU_WAITS,
	OFFCPU_NANOSECONDS,
};

/* A thread that is off its CPU now. */
struct wait {
	struct total_key key;
	__u64 since_ns;
	__u64 runtime_ns; /* its CPU time by then */
};
