/*
 * WORKER_ROSTER: what a runtime knows of one process's threads. The input is that of
 * WORKER_INSPECT, with no questions or records. In place of answers the payload has these items.
 */
#pragma once

#include "daemon/base/util.h"

#define ROSTER_MAX_SIZE (64 * MIB)

/* All but the last are followed by a struct worker_names with one symbol. */
enum roster_type {
	/* `number` is a thread's id in its own pid namespace, and the function is its name. */
	ROSTER_NAME,
	/*
	 * Begins a task, which has no thread of the kernel's. The function is its name, the file
	 * what it waits for, and the module what the runtime calls such tasks.
	 */
	ROSTER_TASK,
	ROSTER_NAMED_FRAME, /* the task's next frame, leaf first */
	ROSTER_FRAME,	    /* the same, at the return address `number` */
	ROSTER_TYPES,
};

struct roster_item {
	uint32_t type;
	uint32_t end; /* of a task's stack: an enum stackd_end */
	uint64_t number;
};
