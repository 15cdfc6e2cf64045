/* Any number of distinct stacks: the frames under path_end() spell a number, high bit first. */
#pragma once

#include "workload.h"

#define PATH_BITS 16

static void path_step(long number, int bit);

FRAME void path_end(long number)
{
	__asm__ volatile("" : : "r"(number) : "memory");
}

/* NOLINTBEGIN(misc-no-recursion) */
FRAME void path_zero(long number, int bit)
{
	path_step(number, bit + 1);
	KEEP_FRAME();
}

FRAME void path_one(long number, int bit)
{
	path_step(number, bit + 1);
	__asm__ volatile("nop"); /* keeps the two from being merged */
}

static inline __attribute__((always_inline)) void path_step(long number, int bit)
{
	if (bit == PATH_BITS)
		path_end(number);
	else if (number >> bit & 1)
		path_one(number, bit);
	else
		path_zero(number, bit);
}
/* NOLINTEND(misc-no-recursion) */

FRAME void path_take(long number)
{
	path_step(number, 0);
	KEEP_FRAME();
}
