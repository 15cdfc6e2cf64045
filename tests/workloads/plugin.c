/*
 * A library whose entry() makes an event in the function NAME. Builds with different FRAME_SIZE
 * have the same code at the same addresses, under other names and with other unwind rules.
 */
#include "event.h"

#ifndef NAME
#define NAME plugin
#define FRAME_SIZE 200
#endif

FRAME static void NAME(long tag)
{
	char local[FRAME_SIZE];

	__asm__ volatile("" : : "r"(local) : "memory");
	event(tag);
}

void entry(long tag)
{
	NAME(tag);
	KEEP_FRAME();
}
