/*
 * Keeps whole stacks from their arrival until they are written. libstackd's copy of a stack takes
 * kilobytes. Here each distinct frame is kept once, and stacks share their callers.
 */
#pragma once

#include <stackd/stackd.h>

#include "client/cli/base/intern.h"
#include "client/cli/base/paths.h"

/* Where a format notes what it has made of a frame, so as to do that once. Zeroes at first. */
struct frame_memo {
	int numbers[2];
};

struct stack {
	int canonical_id;
	enum stackd_end end;
	bool labels_cut;
	size_t frame_count;
	size_t label_count;
	const struct stackd_frame **frames; /* leaf first */
	struct frame_memo **memos; /* one for each frame, or NULL if another format has them */
	struct stackd_label *labels;
};

/* Without memos it gives a 0 that lasts to the end of the block. */
#define STACK_MEMO(stack, frame, which) \
	((stack)->memos ? &(stack)->memos[frame]->numbers[which] : &(int){0})

#define RECENT_FRAMES 4096

/* All zeroes is an empty store. */
struct stack_store {
	struct intern_table strings;
	struct intern_table frames;
	struct paths paths;
	int recent[RECENT_FRAMES]; /* frames by address, which saves hashing their names */
	struct stack current;
	size_t frames_capacity, memos_capacity, labels_capacity;
};

/*
 * Returns the stack's number, or -ENOMEM. `identity` gets a hash that leaves run-time addresses in
 * files out, and so is the same in every run of a program.
 */
int stack_store_add(struct stack_store *store, const struct stackd_stack *stack,
		    uint64_t *identity);

/* Adds a stack of `from`, which must be copied to no other store. Returns its number in `to`. */
int stack_store_copy(struct stack_store *to, struct stack_store *from, int number);

/* Valid until the store is next used. NULL if memory ran out. */
const struct stack *stack_store_get(struct stack_store *store, int number, int canonical_id);

void stack_store_free(struct stack_store *store);
