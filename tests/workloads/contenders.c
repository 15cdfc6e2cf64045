/*
 * contenders THREADS: threads that each call leaf() from a depth of their own, until killed. leaf()
 * and its system call get that depth as their argument, so each event says what its stack must be.
 * It stops itself once they all run.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "workload.h"

static atomic_long started;

FRAME void leaf(long depth)
{
	getpgid((pid_t)depth);
	KEEP_FRAME();
}

FRAME void descend(long left, long depth) /* NOLINT(misc-no-recursion) */
{
	if (left > 1)
		descend(left - 1, depth);
	else
		leaf(depth);
	KEEP_FRAME();
}

FRAME void *contend(void *depth)
{
	started++;
	for (;;)
		descend((long)depth, (long)depth);
	return NULL;
}

int main(int argc, char **argv)
{
	long threads = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
	pthread_t thread;

	for (long i = 1; i <= threads; i++)
		pthread_create(&thread, NULL, contend, (void *)(5 * i));
	while (started < threads)
		usleep(1000);
	raise(SIGSTOP);
	pause();
	return 0;
}
