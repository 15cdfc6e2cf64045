/* A shared library that calls back into the program, from below a frame of variable size. */
#include "workload.h"

static FRAME void relay_inner(void (*callback)(void), int size)
{
	volatile char buffer[size];

	buffer[0] = 0;
	callback();
	buffer[size - 1] = buffer[0];
}

void relay(void (*callback)(void), int size)
{
	relay_inner(callback, size);
	KEEP_FRAME();
}
