/* From an instruction to its line, in each of the three formats that CPython has had. */
#pragma once

#include "daemon/base/bytes.h"

struct python_lines {
	struct bytes table; /* co_lnotab or co_linetable; any bytes are safe */
	int32_t first_line;
	uint32_t minor; /* of the version */
	bool is_cut;
};

/* The line of the instruction with this index, or 0 if it has none. */
uint32_t python_line_at(const struct python_lines *lines, uint32_t instruction);
