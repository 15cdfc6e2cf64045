/*
 * Keeps a stream of events under max_stacks for ever, by giving the oldest ids back once half of
 * them are in use. Events that were already on their way still carry such an id, so its stack is
 * kept here until the stream has moved well past that moment.
 */
#pragma once

#include <stackd/stackd.h>

struct held_stacks {
	struct stackd *session;
	size_t max_stacks;

	struct held_stack *by_id; /* iterates from the oldest, so those given back come first */
	struct held_stack *oldest_live; /* the first one not given back */
	size_t live_count;
};

/* Takes a reference to a stack that has just been resolved. */
int held_stacks_add(struct held_stacks *held, const struct stackd_stack *stack);

/* The event's stack, valid until the next call, or NULL if it was lost. */
const struct stackd_stack *held_stacks_find(struct held_stacks *held,
					    const struct stackd_event *event);

void held_stacks_free(struct held_stacks *held);
