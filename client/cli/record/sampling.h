/* The source of `profile` and `top`, which counts the samples of a perf event by stack. */
#pragma once

#include "client/cli/probe/sampled_event.h"
#include "client/cli/record/record.h"

struct sampling {
	struct record_options options;
	struct sampled_event event;
	bool no_kernel;
	struct measure measure;
	char activity[64];
	struct stackctl_profile_bpf *bpf;
};

extern const struct option_spec sampling_option_specs[];

/* Checks the parsed options, and reports a mistake. */
int sampling_make_source(struct sampling *sampling, struct source *out);

void sampling_free(struct sampling *sampling);
