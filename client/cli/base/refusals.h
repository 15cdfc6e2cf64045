/* The programs whose runtimes stackd has refused, for the lines that end a command. */
#pragma once

#include <stackd/stackd.h>

#include "client/cli/base/intern.h"

/* All zeroes is an empty list. */
struct refusals {
	struct intern_table lines;
	bool has_more; /* than are shown */
};

void refusals_add(struct refusals *refusals, const struct stackd_stack *stack);

/* Writes a line for each to standard error. */
void refusals_say(const struct refusals *refusals);

void refusals_free(struct refusals *refusals);
