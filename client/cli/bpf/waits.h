/* What waits.bpf.c and record/waits.c share. */
#pragma once

#include "client/cli/bpf/totals.h"

/* The values of a total. */
enum {
	OFF_CPU_NS,
	ON_CPU_NS,
};

/* A thread that is off its CPU, or for `wall` any thread. */
struct thread_time {
	__u64 since_ns; /* of its wait, or else of the time that is not yet in `owed_ns` */
	__u64 is_waiting;
	struct total_key wait;
	__u64 runtime_ns; /* its CPU time when the wait began */

	/* The time on a CPU since the last tick goes to the next one, or in the end to that. */
	__u64 owed_ns;
	struct total_key last_tick;
};

/* A wait that began before the recording. */
struct earlier_wait {
	struct total_key key;
	__u64 is_waiting; /* if not, the thread has run since, and stackctl must not add one */
};
