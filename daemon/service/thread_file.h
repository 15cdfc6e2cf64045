/* Makes the file with which GetThreads replies, adding what the runtimes know. For the event loop.
 */
#pragma once

#include "daemon/bpf/task_walker.h"
#include "daemon/runtimes/roll_call.h"
#include "daemon/stacks/tasks.h"

struct thread_file {
	/* Set by the creator. The rest starts as zeros. */
	struct processes *processes;
	struct resolver *resolver;
	struct id_tracker *tracker;
	bool asks_runtimes;
	struct taken_thread *threads; /* by process; the file takes them */
	size_t count;
	void (*done)(struct thread_file *file, int error);

	struct buffer records; /* the result */

	/* The process whose turn it is. */
	size_t first, end;
	size_t next_runtime;
	struct task_source source;
	struct roll_call *call;
	const struct object_names **names; /* for each of its threads, or NULL */
	struct buffer tasks;		   /* records */
};

/* `done` may be called at once. */
void thread_file_write(struct thread_file *file);
void thread_file_release(struct thread_file *file);
