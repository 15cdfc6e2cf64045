/* Small things that every part of the daemon uses. */
#pragma once

#include "proto/basics.h"

/* Makes room for `count` elements in the array that `array` points to, doubling as it grows. */
static inline int array_reserve(void *array, size_t *capacity, size_t count, size_t element_size)
{
	size_t wanted = count > 2 * *capacity ? count : 2 * *capacity;
	void *grown;

	if (count <= *capacity)
		return 0;
	grown = reallocarray(*(void **)array, wanted, element_size);
	if (!grown)
		return -ENOMEM;
	*(void **)array = grown;
	*capacity = wanted;
	return 0;
}
