/*
 * Takes what an object that includes bpf/totals.bpf.h has added up, and passes it to the sink.
 *
 * The programs add to one of two maps. To drain it, stackctl switches them to the other and waits
 * until every run that began earlier has ended. So no increment races with the reading.
 */
#pragma once

#include <bpf/libbpf.h>

#include "client/cli/record/sink.h"

struct totals;

/* What a command has outside the two maps. Both are optional. */
struct totals_hooks {
	/* Calls totals_add() with what has been counted since the last time. */
	void (*drain)(void *context, struct totals *totals);
	/*
	 * Calls totals_add_unfinished() for whatever will be added to a total later, such as a wait
	 * that has not ended. Reports its own failure.
	 */
	int (*list_unfinished)(void *context, struct totals *totals);
};

struct totals {
	struct sink *sink;
	const struct totals_hooks *hooks;
	bool is_prompt;			     /* totals are passed on every second */
	volatile struct totals_state *state; /* the map's value, mapped */
	int sides[2];
	int state_map, barrier;
	bool has_ended;
	uint64_t drained_ns;

	/* Merged by key. Those whose stacks are pending stay here. */
	struct waiting_total *waiting;
	size_t waiting_count, waiting_capacity, waiting_limit;
	struct index index;

	/* Of the ids that were given back. */
	size_t searched;      /* so many have been looked for, and wait to be dropped */
	uint64_t searched_ns; /* no later event has one of them */
	size_t kept;	      /* by the last drop */
	size_t unfinished;    /* what the last search had to read */
};

/* After the load. Prints nothing. */
int totals_open(struct totals *totals, const struct bpf_object *object);

/* Drains and drops stacks if that is due. Call it between polls. Reports its own failure. */
int totals_tend(struct totals *totals);

/* Whether the next totals_tend() may be due soon. */
bool totals_are_filling(const struct totals *totals);

/* Call this once nothing is selected. It waits for the last calls. */
int totals_stop(struct totals *totals);

/* Passes on all that is left. A stack that has not arrived by now is lost. */
int totals_finish(struct totals *totals);

void totals_add(struct totals *totals, const struct total_key *key, const struct total *total);

/* Keeps the stack. At the end of the recording it adds `total`, which is how things stand then. */
void totals_add_unfinished(struct totals *totals, const struct total_key *key,
			   const struct total *total);

void totals_close(struct totals *totals);
