/* chain [COUNT]: main -> outer -> middle -> leaf -> getpgid(), COUNT times from one place. */
#include <stdlib.h>
#include <unistd.h>

#include "workload.h"

FRAME void leaf(long round)
{
	getpgid(0);
	__asm__ volatile("" : : "r"(round));
}

FRAME void middle(long round)
{
	leaf(round);
	KEEP_FRAME();
}

FRAME void outer(long round)
{
	middle(round);
	KEEP_FRAME();
}

int main(int argc, char **argv)
{
	volatile long count = argc > 1 ? strtol(argv[1], NULL, 10) : 1;

	for (volatile long round = 0; round < count; round++)
		outer(round);
	return 0;
}
