/*
 * Tells a ring's reader when to pause. One that keeps up is woken for every record, and waking it
 * costs the traced thread more than its stack does. So in a flood it reads once a millisecond.
 */
#pragma once

#include "proto/basics.h"

#define PACE_PERIOD_NS NS_PER_MS
#define PACE_PROMPT_RECORDS 8 /* in a period */

struct pace {
	uint64_t period_end_ns;
	size_t records;
};

/* Counts what was just read. Returns until when to pause, or 0. */
static inline uint64_t pace_count(struct pace *pace, size_t records, uint64_t now)
{
	if (now >= pace->period_end_ns)
		*pace = (struct pace){now + PACE_PERIOD_NS, 0};
	pace->records += records;
	return pace->records > PACE_PROMPT_RECORDS ? pace->period_end_ns : 0;
}
