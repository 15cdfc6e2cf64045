/* --label KEY=VALUE: keeps the stacks that have all the given labels. */
#pragma once

#include <stackd/stackd.h>

#include "client/cli/base/util.h"

#define LABEL_FILTER_MAX 16

struct label_filter {
	const char *wanted[LABEL_FILTER_MAX]; /* each as KEY=VALUE */
	size_t count;
};

/* The option's parser, for a struct label_filter. */
const char *option_label(const char *text, void *field);

/* `stack` is NULL if it was lost, and then passes only an empty filter. */
bool label_filter_passes(const struct label_filter *filter, const struct stackd_stack *stack);
