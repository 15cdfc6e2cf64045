/* Takes what a session delivers, writes it in the chosen formats, and counts it for the summary. */
#pragma once

#include "client/cli/base/refusals.h"
#include "client/cli/base/unnamed.h"
#include "client/cli/record/brake.h"
#include "client/cli/record/options.h"
#include "client/cli/record/output.h"
#include "client/cli/record/summary.h"

/* Turns a total into the values of the measure's columns. If all stay 0 it is left out. */
typedef void totals_convert(void *context, const struct total *total, int64_t *values);

struct sink {
	const struct record_options *options;
	totals_convert *convert;
	void *context;
	bool streams; /* events come one by one, and only failed calls are totals */
	const struct measure *measure;
	struct output outputs[MAX_OUTPUTS];
	struct held_stacks held;
	struct brake brake;
	struct summary summary;
	struct refusals refusals;
	struct unnamed unnamed;
	uint64_t events; /* that were passed on, or counted as lost */
	uint64_t last_event_ns;
	uint64_t started_ns, duration_ns;
	bool has_samples, filtered_out; /* any has passed --label, or has not */
	int error;			/* the first one; nothing is written after it */
};

/*
 * Sets the callbacks. In a stream, events become samples: each has its value in the main column,
 * and counts 1 in the first if that is another.
 */
void sink_subscribe(struct sink *sink, struct stackd_opts *opts);

/* Checks that the output can be written. */
int sink_prepare(struct sink *sink);

/* Begins the output. */
int sink_open(struct sink *sink, struct stackd *session, struct main_program program);
void sink_start_clock(struct sink *sink);

/* Whether nothing more can be written anywhere. */
bool sink_has_failed(const struct sink *sink);

/* If the stack has not arrived, the total counts as lost. */
void sink_add_total(struct sink *sink, const struct total_key *key, const struct total *total);

/* At the end, counts as lost what the programs have recorded and nothing has passed on. */
void sink_add_rest(struct sink *sink, const struct totals_state *state);

void sink_keep_error(struct sink *sink, int error);

/* Also renews the brake. */
void sink_flush(struct sink *sink);

/* Writes the rest, and reports `error`. A reader that has gone away is no failure. */
int sink_close(struct sink *sink);

/* Without sink_close(), the output file stays as it was. */
void sink_free(struct sink *sink);
