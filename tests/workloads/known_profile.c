/*
 * Spends CPU time or waits in known amounts, and prints what it measured of them, one line of
 * "FUNCTION NANOSECONDS" for each.
 *
 *	cpu MS		70% in seventy() and 30% in thirty(), by the thread's CPU clock
 *	threads MS	the same in two threads, of which only one exists before a line is read
 *	children COUNT	brief() for 5 ms in each of COUNT children, one after another
 *	kernel MS	reads /dev/zero
 *	sleep		long_naps() and short_naps()
 *	yield COUNT	many_naps() of the shortest kind
 *	hang		after a line is read, says "hanging" and blocks in hang() for good
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "workload.h"

#define MS 1000000L

static long amount;
static pthread_barrier_t start;

static inline __attribute__((always_inline)) long now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static inline __attribute__((always_inline)) void burn(const char *name, long ns)
{
	long begin = now(CLOCK_THREAD_CPUTIME_ID);

	while (now(CLOCK_THREAD_CPUTIME_ID) - begin < ns)
		for (volatile int i = 0; i < 50000; i++)
			continue;
	printf("%s %ld\n", name, now(CLOCK_THREAD_CPUTIME_ID) - begin);
}

static inline __attribute__((always_inline)) void nap(const char *name, long count, long ns)
{
	long begin = now(CLOCK_MONOTONIC) - now(CLOCK_THREAD_CPUTIME_ID);

	while (count--)
		nanosleep(&(struct timespec){.tv_nsec = ns}, NULL);
	printf("%s %ld\n", name, now(CLOCK_MONOTONIC) - now(CLOCK_THREAD_CPUTIME_ID) - begin);
}

FRAME static void seventy(void)
{
	burn(__func__, amount * MS * 7 / 10);
	KEEP_FRAME();
}

FRAME static void thirty(void)
{
	burn(__func__, amount * MS * 3 / 10);
	KEEP_FRAME();
}

FRAME static void brief(void)
{
	burn(__func__, 5 * MS);
	KEEP_FRAME();
}

/* Its last line is all CPU time, its own and theirs. */
static void in_children(void)
{
	struct rusage used;

	for (long i = 0; i < amount; i++) {
		if (fork() == 0) {
			brief();
			exit(0);
		}
		wait(NULL);
	}
	getrusage(RUSAGE_CHILDREN, &used);
	printf("all %ld\n", now(CLOCK_PROCESS_CPUTIME_ID) +
				    (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000 * MS +
				    (used.ru_utime.tv_usec + used.ru_stime.tv_usec) * 1000);
}

FRAME static void read_zeroes(void)
{
	static char bytes[1 << 20];
	int fd = open("/dev/zero", O_RDONLY);
	long end = now(CLOCK_THREAD_CPUTIME_ID) + amount * MS;

	while (now(CLOCK_THREAD_CPUTIME_ID) < end)
		if (read(fd, bytes, sizeof(bytes)) < 0)
			abort();
}

FRAME static void long_naps(void)
{
	nap(__func__, 2, 200 * MS);
	KEEP_FRAME();
}

FRAME static void short_naps(void)
{
	nap(__func__, 10, 15 * MS);
	KEEP_FRAME();
}

/* It prints how often it blocked, in place of the time. */
FRAME static void many_naps(void)
{
	struct rusage before, after;

	getrusage(RUSAGE_THREAD, &before);
	for (long i = 0; i < amount; i++)
		nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
	getrusage(RUSAGE_THREAD, &after);
	printf("%s %ld\n", __func__, after.ru_nvcsw - before.ru_nvcsw);
	KEEP_FRAME();
}

FRAME static void hang(void)
{
	puts("hanging");
	fflush(stdout);
	pause();
	KEEP_FRAME();
}

static void *old_thread(void *unused)
{
	pthread_barrier_wait(&start);
	seventy();
	return unused;
}

static void *new_thread(void *unused)
{
	thirty();
	return unused;
}

static void wait_for_line(void)
{
	puts("ready");
	fflush(stdout);
	getchar();
}

static void in_threads(void)
{
	pthread_t old, new;

	pthread_barrier_init(&start, NULL, 2);
	pthread_create(&old, NULL, old_thread, NULL);
	wait_for_line();
	pthread_barrier_wait(&start);
	pthread_create(&new, NULL, new_thread, NULL);
	pthread_join(old, NULL);
	pthread_join(new, NULL);
}

int main(int argc, char **argv)
{
	amount = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	if (!strcmp(argv[1], "cpu")) {
		seventy();
		thirty();
	} else if (!strcmp(argv[1], "threads")) {
		in_threads();
	} else if (!strcmp(argv[1], "children")) {
		in_children();
	} else if (!strcmp(argv[1], "kernel")) {
		read_zeroes();
	} else if (!strcmp(argv[1], "sleep")) {
		long_naps();
		short_naps();
	} else if (!strcmp(argv[1], "yield")) {
		many_naps();
	} else {
		wait_for_line();
		hang();
	}
	return 0;
}
