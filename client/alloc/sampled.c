#include "client/alloc/sampled.h"

#include <stddef.h>

#define SLOTS 4
#define OVERFLOWED 0x80

uint8_t sampled_counts[UINT16_MAX + 1];
static const void *buckets[UINT16_MAX + 1][SLOTS];

static bool replace(uint16_t bucket, const void *from, const void *to)
{
	for (const void **slot = buckets[bucket]; slot < buckets[bucket] + SLOTS; slot++) {
		const void *found = __atomic_load_n(slot, __ATOMIC_RELAXED);

		if (found == from &&
		    __atomic_compare_exchange_n(slot, &found, to, false, __ATOMIC_ACQ_REL,
						__ATOMIC_RELAXED))
			return true;
	}
	return false;
}

void sampled_add(const void *block)
{
	uint16_t bucket = sampled_bucket(block);

	/* It is still there if it was freed while no tool was attached. */
	if (replace(bucket, block, block))
		return;
	if (replace(bucket, NULL, block))
		__atomic_fetch_add(&sampled_counts[bucket], 1, __ATOMIC_RELAXED);
	else
		__atomic_fetch_or(&sampled_counts[bucket], OVERFLOWED, __ATOMIC_RELAXED);
}

bool sampled_take(const void *block)
{
	uint16_t bucket = sampled_bucket(block);

	if (!replace(bucket, block, NULL))
		return __atomic_load_n(&sampled_counts[bucket], __ATOMIC_RELAXED) & OVERFLOWED;
	__atomic_fetch_sub(&sampled_counts[bucket], 1, __ATOMIC_RELAXED);
	return true;
}
