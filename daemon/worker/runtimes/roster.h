/* Takes what an inspector's `list_threads` finds. */
#pragma once

#include <stackd/stack.h>

#include "daemon/base/bytes.h"
#include "daemon/base/names.h"
#include "daemon/worker/runtimes/memory.h"

struct roster {
	struct buffer *out;
	struct process_memory *memory;
	uint64_t until_ns;
	size_t task_at; /* where in `out` the last task is, or 0 */
};

/* Something like a thread that waits on no thread of the kernel's, such as a goroutine. */
struct roster_task {
	const char *kind;    /* one word, such as "goroutine" */
	uint64_t id;	     /* the runtime's number for it */
	const char *name;    /* or NULL */
	const char *waiting; /* for what, in the runtime's words, or NULL */
};

/*
 * These return 0, or an error that `list_threads` must return: the list has become too long or too
 * slow. The first three also give the memory a new share of reads.
 */

/* For a long search that has found nothing to add. */
int roster_go_on(struct roster *roster);

/* `tid` is as the process itself has it from gettid(). */
int roster_name_thread(struct roster *roster, uint32_t tid, const char *name);
int roster_add_task(struct roster *roster, const struct roster_task *task);

/* The last task's frames, leaf first. The daemon names a return address as in any other stack. */
int roster_add_frame(struct roster *roster, uint64_t return_address);
int roster_add_named_frame(struct roster *roster, const struct object_symbol *symbol);

/* Says why the last task's stack is not complete. */
void roster_end_task(struct roster *roster, enum stackd_end end);
