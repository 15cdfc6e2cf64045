/*
 * churn COUNT MICROSECONDS: starts itself COUNT times, at that period. Each child descends to a
 * depth of its own and makes one system call, whose argument says what its stack must be. Build it
 * with -DVARIANT=N for a program whose functions have other names.
 */
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "workload.h"

#ifndef VARIANT
#define VARIANT 0
#endif
#define JOIN(a, b) a##b
#define NAME(variant) JOIN(descend_, variant)

FRAME void NAME(VARIANT)(long left, long depth)
{
	if (left > 1)
		NAME(VARIANT)(left - 1, depth);
	else
		getpgid((pid_t)(100L * VARIANT + depth));
	KEEP_FRAME();
}

int main(int argc, char **argv)
{
	long number = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
	struct timespec next;

	if (argc < 3) {
		NAME(VARIANT)(number, number);
		return 0;
	}
	clock_gettime(CLOCK_MONOTONIC, &next);
	for (long i = 0; i < number; i++) {
		char depth[] = {(char)('1' + i % 9), '\0'};
		pid_t child = fork();

		if (!child)
			_exit(execl(argv[0], argv[0], depth, NULL));
		if (child < 0 || waitpid(child, NULL, 0) < 0)
			return 1;
		next.tv_nsec += 1000 * strtol(argv[2], NULL, 10);
		next.tv_sec += next.tv_nsec / 1000000000;
		next.tv_nsec %= 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
	}
	return 0;
}
