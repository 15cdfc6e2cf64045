/*
 * The course of a recording, which is the same for every command: load, attach, connect, watch,
 * let the target run, gather until something ends it, write, and sum up. A command brings a source.
 */
#pragma once

#include <bpf/libbpf.h>

#include "client/cli/record/sink.h"
#include "client/cli/record/target.h"

struct source {
	const char *activity; /* as in "tracing kprobe:vfs_read" */
	const char *noun;     /* what one sample is called */
	const struct measure *measure;
	/* Opened but not loaded. Its programs start with selection_has_current(). */
	struct bpf_object_skeleton *skeleton;
	void *context;
	/* Reports its own failure. The command detaches after record() has returned. */
	int (*attach)(void *context, const struct target *target);
	/*
	 * NULL for programs that call stackd_emit(). Those that add up by id in a map pass their
	 * totals to sink_add() here, once every id is resolved.
	 */
	int (*collect)(void *context, struct stackd *session, struct sink *sink);
};

/* Returns stackctl's exit status. */
int record(const struct record_options *options, struct target *target,
	   const struct source *source);
