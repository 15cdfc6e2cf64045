/* Finds the known name that a mistyped one was meant to be. */
#pragma once

#include <stddef.h>

/* Start with `typed` set and the rest zero, offer each known name, then read `best`. */
struct suggestion {
	const char *typed;
	const char *best; /* NULL while nothing is near */
	size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *known);
