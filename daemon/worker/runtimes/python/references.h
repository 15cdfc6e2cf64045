/* Finds the addresses that machine code uses. See arch/. */
#pragma once

#include "daemon/base/bytes.h"

struct reference {
	uint64_t pc, address;
	bool is_load; /* otherwise the code only computes the address */
};

/*
 * Calls `visit` for each in turn, until it returns true. This follows no jumps, so a few references
 * are missed or made up.
 */
bool python_any_reference(struct bytes code, uint64_t address,
			  bool (*visit)(void *ctx, struct reference reference), void *ctx);
