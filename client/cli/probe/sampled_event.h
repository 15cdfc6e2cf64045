/* Runs a program at each sample of a perf event: the CPU clock, or a kernel or hardware counter. */
#pragma once

#include <bpf/libbpf.h>

#include "client/cli/record/target.h"

struct event_kind {
	const char *name, *short_name; /* perf's */
	const char *column, *title;
	uint32_t type, config;
};

/* It starts as zeros, which is the clock. */
struct sampled_event {
	const struct event_kind *kind; /* NULL for the clock */
	uint32_t frequency;
	uint32_t period; /* nanoseconds of the clock, or events; 0 if the kernel adjusts it */
	int *fds;
	size_t count;
};

/* A parser of options, for `kind`. */
const char *option_event(const char *text, void *field);

/* Fills in what the user has left out, and refuses a frequency at which the kernel drops samples.
 */
int sampled_event_check(struct sampled_event *event, uint32_t default_frequency);

/* The program also runs for tasks outside the target, and must leave them out. */
int sampled_event_attach(struct sampled_event *event, const struct bpf_program *program,
			 const struct target *target);
void sampled_event_close(struct sampled_event *event);
