/*
 * What one module's notes have told of code objects, by tag.
 *
 * When the notes reach their cap the kernel side is told to send them all again. The ones before
 * are kept for one more round, for the stacks that are still on their way.
 */
#pragma once

#include "daemon/objects/object.h"

#define PYTHON_NOTES_CAP (16 * MIB)

struct python_code;

struct python_notes {
	struct python_code *current, *previous;
	size_t size; /* of `current`, in bytes */
};

/* Takes any bytes. Returns whether a new round has begun. */
bool python_notes_add(struct python_notes *notes, struct bytes note);

/* Names a frame that has this tag and detail. The strings last until the next note. */
bool python_notes_find(const struct python_notes *notes, uint64_t tag, uint32_t detail,
		       uint32_t minor, struct object_symbol *out);

void python_notes_release(struct python_notes *notes);
