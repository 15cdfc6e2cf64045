/* Structures that the caller fills, which start with their size. */
#pragma once

#include "client/lib/util.h"

/*
 * Copies what both sides know of `from`, which may be NULL, and refuses anything set beyond that.
 * `type` names the structure in the message.
 */
static inline int copy_sized(void *to, size_t size, const void *from, const char *type)
{
	size_t given;

	if (!from)
		return 0;
	given = *(const size_t *)from;
	if (given < sizeof(given))
		return fail(-EINVAL, "the options have no size: set sz to sizeof(struct %s)", type);
	for (size_t i = size; i < given; i++)
		if (((const char *)from)[i])
			return fail(-EINVAL, "an option is newer than libstackd " STACKD_VERSION
					     ": leave it zero, or upgrade the library");
	memcpy(to, from, MIN(given, size));
	return 0;
}
