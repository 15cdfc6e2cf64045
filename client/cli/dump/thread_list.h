/* The threads of a target, each with its stack. */
#pragma once

#include "client/cli/base/refusals.h"
#include "client/cli/base/unnamed.h"
#include "client/cli/output/stack_store.h"
#include "client/cli/record/target.h"

#define NO_STACK (-1)

struct listed_thread {
	struct stackd_thread thread; /* the store has its strings */
	int stack;		     /* in the store, or NO_STACK */
	int canonical_id;
	size_t order; /* in which the threads came */
};

/* It starts as zeros. */
struct thread_list {
	struct listed_thread *threads; /* by process */
	size_t count, capacity;
	struct stack_store store;
	struct refusals refusals;
	struct unnamed unnamed;
};

/* `opts` has all but the processes. Reports a failure. */
int thread_list_take(struct thread_list *list, struct stackd *session, const struct target *target,
		     struct stackd_threads_opts opts);

/* Valid until the next call. NULL for a thread without a stack. */
const struct stack *thread_list_stack(struct thread_list *list, const struct listed_thread *thread);

void thread_list_free(struct thread_list *list);
