/* Takes what a session delivers, writes it in the chosen format, and counts it for the summary. */
#pragma once

#include "client/cli/record/held_stacks.h"
#include "client/cli/record/options.h"
#include "client/cli/record/summary.h"

struct sink {
	const struct record_options *options;
	struct writer writer;
	struct held_stacks held;
	struct summary summary;
	uint64_t started_ns;
	int error; /* the first one; nothing is written after it */
};

/*
 * Sets the callbacks. With `streams`, ids are given back as they age, and events become samples:
 * each has its value in the main column, and counts 1 in the first if that is another.
 */
void sink_subscribe(struct sink *sink, const struct measure *measure, struct stackd_opts *opts,
		    bool streams);

/* Creates the output file. It is called last, so that a mistake never empties an existing file. */
int sink_open(struct sink *sink, const struct record_options *options, struct stackd *session);

/* Around the time in which samples are taken. */
void sink_start_clock(struct sink *sink);
void sink_stop_clock(struct sink *sink);

void sink_add(struct sink *sink, const struct sample *sample);
void sink_flush(struct sink *sink);

/* Writes the rest, and reports `error`. A reader that has gone away is no failure. */
int sink_close(struct sink *sink);
