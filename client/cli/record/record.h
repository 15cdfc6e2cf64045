/*
 * The course of a recording, which is the same for every command: load, attach, connect, watch,
 * let the target run, gather until something ends it, write, and sum up. A command brings a source.
 */
#pragma once

#include <bpf/libbpf.h>

#include "client/cli/base/message.h"
#include "client/cli/record/empty.h"
#include "client/cli/record/totals.h"

struct source {
	const char *activity; /* as in "tracing kprobe:vfs_read" */
	const char *noun;     /* what one sample is called */
	struct if_empty if_empty;
	const struct measure *measure;
	void *context;
	/*
	 * Opens the BPF object, which includes bpf/totals.bpf.h, before a command is
	 * forked. Reports its own failure, and then returns NULL.
	 */
	struct bpf_object_skeleton *(*open)(void *context, struct target *target);
	/* Reports its own failure. The command detaches after record() has returned. */
	int (*attach)(void *context, const struct target *target);
	/*
	 * Optional, and only together. The first is called once the programs take the target's
	 * events, and the second when the recording's time has begun.
	 */
	void (*look_ahead)(void *context, const struct target *target, struct stackd *session);
	void (*begin)(void *context, uint64_t started_ns);
	/* Optional. `on_ready` is called at the start, and whenever the descriptor is readable. */
	int (*descriptor)(void *context);
	void (*on_ready)(void *context);
	/* Optional. Called several times a second. */
	void (*on_tick)(void *context);
	bool is_live;	       /* its format draws on the terminal, and needs the totals at once */
	bool streams;	       /* the programs call stackd_emit() */
	uint32_t max_delay_ns; /* of the brake: see brake.h */
	totals_convert *convert;
	struct totals_hooks totals;
	/* Optional. Called once the totals have been passed on. */
	void (*finish)(void *context, struct sink *sink);
};

/* For `open`, when libbpf has failed. */
#define fail_to_open() (say("can't open the BPF object: %m; see --verbose"), NULL)

/* The flags for stackd's calls in BPF. */
uint64_t record_stack_flags(const struct record_options *options, bool with_kernel);

/* Returns stackctl's exit status. */
int record(const struct record_options *options, const struct source *source);
