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
	int error; /* the first one; nothing is written after it */
};

/* Sets the callbacks. With `streams`, events become samples and ids are given back as they age. */
void sink_subscribe(struct sink *sink, struct stackd_opts *opts, bool streams);

/* Creates the output file. It is called last, so that a mistake never empties an existing file. */
int sink_open(struct sink *sink, const struct record_options *options, struct stackd *session);

void sink_add(struct sink *sink, const struct sample *sample);
void sink_flush(struct sink *sink);

/* Writes the rest, and reports `error`. A reader that has gone away is no failure. */
int sink_close(struct sink *sink);
