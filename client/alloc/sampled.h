/*
 * The set of sampled blocks that are not freed yet, so that only their free() pays for a probe. It
 * is a fixed table without locks. A bucket that has ever overflowed claims every block from then
 * on, so a free is never missed; tools ignore those of blocks that they don't know.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* For each bucket, 0 if it is empty. Apart from the buckets, since every free() reads it. */
extern uint8_t sampled_counts[UINT16_MAX + 1];

void sampled_add(const void *block);

/* Removes the block, and returns whether it may have been in the set. */
bool sampled_take(const void *block);

#pragma GCC visibility pop

/* A bucket for each KiB, so that a busy stretch of heap needs few cache lines of the counts. */
static inline uint16_t sampled_bucket(const void *block)
{
	return (uint16_t)(((uintptr_t)block >> 10) + ((uintptr_t)block >> 26) * 0x9e37);
}

static inline bool sampled_may_have(const void *block)
{
	return __atomic_load_n(&sampled_counts[sampled_bucket(block)], __ATOMIC_RELAXED);
}
