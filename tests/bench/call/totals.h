/* What malloc.bpf.c adds up. */
#pragma once

#include <linux/types.h>

#define MALLOC_MAX_STACKS (1 << 18)

struct malloc_totals {
	__u64 call_ns;	/* between the clock's readings around the calls */
	__u64 clock_ns; /* between two readings with nothing in between */
	__u64 failures;
	__u32 calls[MALLOC_MAX_STACKS]; /* by id */
};
