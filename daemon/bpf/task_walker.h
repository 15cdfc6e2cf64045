/*
 * Takes the stacks of threads in a session's name, without disturbing them. A walker is a load of
 * the entry for task iterators, and serves one job thread at a time. All of this can block.
 */
#pragma once

#include "bpf/abi/mirror.h"
#include "daemon/bpf/kernel.h"

struct task_walker;

int task_walker_new(const struct kernel *kernel, struct task_walker **out);
void task_walker_free(struct task_walker *walker);

struct task_query {
	uint64_t token, flags;
	int sample_entry; /* the entry for perf events, or -1 to give a running thread -ESTALE */
};

int task_walker_begin(struct task_walker *walker, const struct task_query *query);

/* Ids are those of the daemon's namespace. Returns -ESRCH if the process has no such thread. */
int task_walker_take(struct task_walker *walker, uint32_t pid, uint32_t tid,
		     struct taken_thread *out);
