/*
 * paths FIRST COUNT: calls leaf(number) for COUNT numbers. Each has a stack of its own, which
 * spells it: above leaf() come 32 frames of zero() or one(), the highest bit first.
 */
#include <stdlib.h>

#include "workload.h"

#define BITS 32

void zero(unsigned long number, int bit);
void one(unsigned long number, int bit);

FRAME void leaf(unsigned long number)
{
	__asm__ volatile("" : : "r"(number));
}

static inline __attribute__((always_inline)) void descend(unsigned long number, int bit)
{
	if (bit == BITS)
		leaf(number);
	else if (number >> bit & 1)
		one(number, bit + 1);
	else
		zero(number, bit + 1);
	KEEP_FRAME();
}

FRAME void zero(unsigned long number, int bit)
{
	descend(number, bit);
}

FRAME void one(unsigned long number, int bit)
{
	descend(number, bit);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	unsigned long first = strtoul(argv[1], NULL, 10), count = strtoul(argv[2], NULL, 10);

	for (unsigned long number = first; number < first + count; number++)
		descend(number, 0);
	return 0;
}
