/* recursion DEPTH: calls leaf() below DEPTH frames of two functions that call each other. */
#include <stdlib.h>

#include "workload.h"

void pong(long depth);

FRAME void leaf(void)
{
	KEEP_FRAME();
}

FRAME void ping(long depth)
{
	if (depth > 1)
		pong(depth - 1);
	else
		leaf();
	KEEP_FRAME();
}

FRAME void pong(long depth)
{
	volatile long saved[5] = {depth};

	if (depth > 1)
		ping(depth - 1);
	else
		leaf();
	saved[4] = saved[0];
}

int main(int argc, char **argv)
{
	ping(argc > 1 ? strtol(argv[1], NULL, 10) : 1);
	return 0;
}
