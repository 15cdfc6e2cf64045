/*
 * The source lines of one piece of code, packed. Each row is an offset into the code and a line,
 * and then the file's name with a NUL, which is empty where the row before has the same.
 */
#pragma once

#include "daemon/runtimes/jit/batch.h"

#define JIT_MAX_LINES_SIZE (64 * KIB)

struct jit_line {
	uint32_t offset;
	uint32_t line; /* 0 for unknown */
};

int jit_lines_add(struct buffer *lines, struct jit_line row, struct bytes file);

/* Returns the line of the last row at or before an offset and sets `file`, or returns 0. */
uint32_t jit_lines_find(struct bytes lines, uint64_t offset, const char **file);
