/*
 * phases MILLISECONDS: two threads of one name, which work and wait in turns. Each prints its id
 * with the time of each phase, and of its whole life, by the wall clock.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "workload.h"

static long long unit_ns;

static long long now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

#define WORK(name)                                                      \
	FRAME static void name(void)                                    \
	{                                                               \
		long long end = now(CLOCK_THREAD_CPUTIME_ID) + unit_ns; \
                                                                        \
		while (now(CLOCK_THREAD_CPUTIME_ID) < end)              \
			for (volatile int i = 0; i < 10000; i++)        \
				continue;                               \
		KEEP_FRAME();                                           \
	}

WORK(before)
WORK(spike)
WORK(after)
WORK(beside)

FRAME static void rest(void)
{
	usleep(unit_ns / 1000);
	KEEP_FRAME();
}

static void measure(const char *name, void (*phase)(void))
{
	long long start = now(CLOCK_MONOTONIC);

	phase();
	printf("%d %s %lld\n", gettid(), name, now(CLOCK_MONOTONIC) - start);
}

static void first_life(void)
{
	measure("before", before);
	measure("rest", rest);
	measure("spike", spike);
	measure("after", after);
}

static void second_life(void)
{
	measure("rest", rest);
	measure("beside", beside);
}

static void *live(void *is_first)
{
	measure("life", is_first ? first_life : second_life);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t first, second;

	unit_ns = strtoll(argv[argc - 1], NULL, 10) * 1000000;
	pthread_create(&first, NULL, live, &first);
	pthread_create(&second, NULL, live, NULL);
	pthread_join(first, NULL);
	pthread_join(second, NULL);
	return 0;
}
