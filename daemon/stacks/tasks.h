/* Gives ids to the stacks of a runtime's tasks, which a worker has walked. See protocol/roster.h.
 */
#pragma once

#include "daemon/stacks/resolver.h"

struct task_source {
	struct id_tracker *tracker;
	uint32_t module; /* that holds the runtime */
	uint32_t runtime;
	uint32_t pid;
};

/*
 * Takes the frames off the front of `items`. Returns an id of the session, or a negative errno as
 * a BPF call would, or -EBADMSG.
 */
int resolver_add_task(struct resolver *resolver, const struct task_source *source, uint32_t end,
		      struct bytes *items);
