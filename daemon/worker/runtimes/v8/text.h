/* V8's strings, which are Latin-1 or UTF-16, and come in pieces. */
#pragma once

#include "daemon/base/bytes.h"
#include "daemon/worker/runtimes/memory.h"

/* A string as far as it has come. */
struct v8_text {
	struct buffer out;
	struct buffer narrow; /* of a source, until that is whole */
	uint32_t units;
	uint16_t last; /* of those */
};

/* Appends the piece as UTF-8. `unit_size` is 1 or 2. */
int v8_text_convert(struct v8_text *text, struct bytes piece, size_t unit_size);

/* A byte for each unit: the unit itself if that is in Latin-1, and else one that is not ASCII. */
static inline uint8_t v8_text_narrow(uint32_t unit)
{
	return unit > UINT8_MAX ? unit | 0x80 : unit;
}

/*
 * Appends a uint32_t for each line that starts in the piece, or at its end, and the piece itself to
 * `narrow`.
 */
int v8_text_find_lines(struct v8_text *text, struct bytes piece, size_t unit_size);

/* How many of those lines start at or before a character. */
uint32_t v8_line_of(struct bytes starts, uint32_t character);

/* Of the samples of a string's bytes, as BPF takes them. 0 if one can't be read. */
uint32_t v8_text_digest(const struct memory *memory, uint64_t address, uint64_t size);
