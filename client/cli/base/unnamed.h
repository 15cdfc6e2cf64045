/* Tells the user which files' missing symbols leave many frames without a name. */
#pragma once

#include <stackd/stackd.h>

#include "client/cli/base/intern.h"

/* All zeroes is empty. */
struct unnamed {
	uint64_t frames;	   /* in user space, named or not */
	struct intern_table files; /* each with the number of its unnamed frames */
};

void unnamed_add(struct unnamed *unnamed, const struct stackd_stack *stack);

/* Says nothing if there are only a few. `is_private` is about the daemon. */
void unnamed_say(struct unnamed *unnamed, bool is_private);

void unnamed_free(struct unnamed *unnamed);
