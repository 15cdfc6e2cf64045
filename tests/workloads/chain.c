/* chain [COUNT]: main -> outer -> middle -> leaf -> getpgid(), COUNT times from one place. */
#include <stdlib.h>
#include <sys/sdt.h>
#include <unistd.h>

#include "workload.h"

FRAME void leaf(long round)
{
	/* With a pid of 0 the kernel would not ask its security modules. */
	getpgid(1);
	DTRACE_PROBE1(chain, leaf, round);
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
