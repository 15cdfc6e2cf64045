/*
 * The stacks that the tool may read, and which of its stack maps hold each. Few tools ever delete
 * one, so past a limit those that have been out of use for longest are dropped.
 */
#pragma once

#include "client/cli/base/refusals.h"
#include "client/cli/run/frames.h"
#include "client/cli/run/stubs.h"

struct membership {
	uint32_t map_id;
	bool is_deleted;
};

struct kept_stack {
	UT_hash_handle hh;
	uint32_t key; /* see STACK_KEY() */
	int id;
	uint64_t used_ns; /* as far as the stubs have said */
	uint64_t deleted_ns;
	uint64_t returned_ns; /* when its id was given back, or 0 */
	bool has_come;	      /* or is lost, and so has no frames */
	uint32_t map_count;
	struct membership *maps;
	uint32_t frame_count;
	struct kept_frame {
		struct frame *frame;
		uint32_t word; /* the index of bpf_get_stack()'s word for it */
	} *frames;
};

struct stack_counts {
	uint64_t all;
	uint64_t cut_short;
	uint64_t incomplete;
	uint64_t repeated; /* under a second id */
	uint64_t lost;
	uint64_t dropped;
};

struct stacks {
	struct stackd *session;
	struct stubs *stubs;
	uint32_t limit;
	struct kept_stack *by_key; /* in the order of their coming */
	struct frame *frames;
	uint64_t next_sweep_ns; /* 0 if only the limit can call for one */
	struct stack_counts counts;
	struct refusals refusals;
};

/* Has the session's stacks come here. */
void stacks_subscribe(struct stacks *stacks, struct stackd_opts *opts);

void stacks_add_use(struct stacks *stacks, const struct stack_use *use);

/* Takes in the uses and stacks that have come. */
void stacks_update(struct stacks *stacks);

struct kept_stack *stacks_find(const struct stacks *stacks, uint32_t key);

/* Waits for its frames. */
void stacks_await(struct stacks *stacks, const struct kept_stack *stack);

bool stack_is_in_map(const struct kept_stack *stack, uint32_t map_id);
void stacks_delete(struct stacks *stacks, struct kept_stack *stack, uint32_t map_id);

/* Gives ids back if it is time to. Returns whether it has freed any stack. */
bool stacks_sweep(struct stacks *stacks);

void stacks_free(struct stacks *stacks);
