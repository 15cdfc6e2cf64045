/* Explains a recording that has nothing in it. */
#pragma once

#include "client/cli/record/sink.h"
#include "client/cli/record/target.h"

/* What a command's empty recording means, as in "used no CPU time", and what to try then. */
struct if_empty {
	const char *meaning;
	const char *advice;
};

/* Says nothing if the sink has been given a sample, lost or not. */
void empty_explain(const struct sink *sink, const struct target *target, struct if_empty texts);
