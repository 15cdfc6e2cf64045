/*
 * Output formats. A command hands samples to a format, which either writes each at once or merges
 * them and writes at the end. A new format is one file, and a line in each command that offers it.
 */
#pragma once

#include <stackd/stackd.h>

#include "client/cli/base/util.h"

struct sample {
	const struct stackd_event *event; /* NULL for a total, which only merging formats take */
	const struct stackd_stack *stack; /* NULL if it was lost */
	int64_t value;
};

struct writer {
	FILE *out;
	void *state; /* the format's own; NULL at first */
};

struct format {
	const char *name;
	const char *endings[3]; /* of file names that imply it */
	int (*add)(struct writer *writer, const struct sample *sample);
	/* Optional. Writes what was held back, and frees the state. */
	void (*finish)(struct writer *writer);
};

extern const struct format format_text, format_json, format_folded;

/*
 * Picks among the NULL-ended `formats`: by `name`, else by the ending of `path`, else the first.
 * Both strings may be NULL. Reports an unknown name, and returns NULL for it.
 */
const struct format *format_choose(const struct format *const *formats, const char *name,
				   const char *path);

/* The event's comm, which has no terminator if it fills its field. */
struct comm {
	char text[sizeof(((struct stackd_event *)0)->comm) + 1];
};

struct comm event_comm(const struct stackd_event *event);

/* The function, or else where the frame is. `reserved` is as for escape_text(). */
void write_frame_name(FILE *out, const struct stackd_frame *frame, const char *reserved);

/* " (FILE:LINE)", or as much of it as is known. */
void write_frame_source(FILE *out, const struct stackd_frame *frame, const char *reserved);

/* "KEY=VALUE". */
void write_label(FILE *out, const struct stackd_label *label, const char *reserved);
