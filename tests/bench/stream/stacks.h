/* Makes a stack of 32 distinct functions for any number, and reads the number back from names. */
#pragma once

#include <stackd/stackd.h>

#define STACK_FRAMES 32
#define CALL_SITES 1024

/* Calls probed() from one of the call sites. It must be called by a thread's first function. */
void stack_make(uint32_t number, uint32_t site);

/* Returns -1 unless the stack is whole and has the names of one that stack_make() makes. */
int64_t stack_read(const struct stackd_stack *stack);
