/* The source of `offcpu` and `wall`, which times threads from one switch to the next. */
#pragma once

#include "client/cli/bpf/waits.h"
#include "client/cli/probe/sampled_event.h"
#include "client/cli/record/record.h"

struct waits {
	struct record_options options;
	uint64_t min_ns;
	double probability;
	bool preempted;
	bool no_kernel;
	struct sampled_event clock; /* with a frequency, the time on a CPU counts too */
	struct stackctl_waits_bpf *bpf;
};

/* Adds its own hooks to `source`, records, and returns stackctl's exit status. */
int waits_record(struct waits *waits, struct source source);
