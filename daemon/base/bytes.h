/* A run of bytes that somebody else owns, and one that grows. */
#pragma once

#include <string.h>

#include "daemon/base/util.h"

struct bytes {
	const uint8_t *data;
	size_t size;
};

struct buffer {
	uint8_t *data;
	size_t size;
	size_t capacity;
};

static inline int buffer_append(struct buffer *buffer, const void *data, size_t size)
{
	int r = array_reserve(&buffer->data, &buffer->capacity, buffer->size + size, 1);

	if (r < 0 || !size)
		return r;
	memcpy(buffer->data + buffer->size, data, size);
	buffer->size += size;
	return 0;
}

static inline void buffer_release(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){0};
}
