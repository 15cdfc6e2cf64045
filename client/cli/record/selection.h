/* Tells an object that includes bpf/selection.bpf.h which processes to take: none at first. */
#pragma once

#include "client/cli/probe/sites.h"
#include "client/cli/record/target.h"

struct selection {
	volatile struct selection_state *state; /* the map's value, mapped */
	struct link_list links;
};

/* How many threads and processes the machine can have at once, as the size for a map of them. */
uint32_t selection_max_tasks(void);

/* Before the load. */
void selection_prepare(struct bpf_object *object, const struct target *target);

/* After the load. Prints nothing, unless the processes can't be listed. */
int selection_open(struct selection *selection, struct bpf_object *object,
		   const struct target *target);

/* Takes effect at once on all CPUs, so SELECT_NONE stops a recording faster than detaching does. */
void selection_set(struct selection *selection, enum selection_mode mode, pid_t pid);

void selection_close(struct selection *selection);
