#include "daemon/config/suggest.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#define MAX_NAME 64

/* Levenshtein's distance, ignoring case. `row` holds it from each prefix of `known`. */
static size_t edit_distance(const char *typed, const char *known)
{
	size_t length = strnlen(known, MAX_NAME), row[MAX_NAME + 1];

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (; *typed; typed++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t replaced =
				diagonal + (tolower((unsigned char)*typed) != known[j - 1]);

			diagonal = row[j];
			row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

void suggestion_offer(struct suggestion *suggestion, const char *known)
{
	const char *typed = suggestion->typed;
	size_t distance = edit_distance(typed, known);

	/* Far, unless one is a part of the other, as "timeout" is of "worker_timeout". */
	if (distance > strlen(known) / 3 &&
	    (strlen(typed) < 3 || (!strcasestr(known, typed) && !strcasestr(typed, known))))
		return;
	if (!suggestion->best || distance < suggestion->distance) {
		suggestion->best = known;
		suggestion->distance = distance;
	}
}
