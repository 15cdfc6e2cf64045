/* Derives the rules of a small function from its instructions. */
#pragma once

#include "daemon/cfi/compiler/arch.h"

/*
 * Reports the rules of the function at `offset` and returns its size. Reports nothing and returns
 * 0 unless every instruction is known and every path leaves with the stack as it found it.
 */
size_t follow_function(const struct bare_code *code, size_t offset);
