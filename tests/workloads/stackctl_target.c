/*
 * stackctl_target MODE [COUNT]: something of known make-up for each feature of stackctl.
 * Every mode calls mark(), whose arguments tell the calls apart.
 */
#define _GNU_SOURCE
#define _SDT_HAS_SEMAPHORES 1

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

__attribute__((section(".probes"))) volatile unsigned short shop_sale_semaphore;
__attribute__((section(".probes"))) volatile unsigned short shop_global_semaphore;
int global;

FRAME long mark(long first, long second)
{
	KEEP_FRAME();
	return first - second;
}

FRAME static void hidden(long number)
{
	mark(number, 0);
	KEEP_FRAME();
}

static void *in_thread(void *argument)
{
	hidden(2);
	return argument;
}

/* 1 in the process, 2 in a thread, 3 in a child, 4 in a grandchild after its exec. */
static void family(const char *self)
{
	pthread_t thread;

	hidden(1);
	pthread_create(&thread, NULL, in_thread, NULL);
	pthread_join(thread, NULL);
	if (fork() == 0) {
		hidden(3);
		if (fork() == 0)
			execl(self, self, "once", "4", NULL);
	}
	wait(NULL);
}

static void values(void)
{
	for (int i = 1; i <= 3; i++) {
		mark(10L * i, 25);
		if (shop_sale_semaphore)
			DTRACE_PROBE2(shop, sale, i, -100 * i);
		DTRACE_PROBE1(shop, global, global);
		if (pwrite(-1, "abcdefghi", 3UL * i, 0) >= 0)
			abort();
	}
}

/* Each bit of `path` picks a call site, so each path has a stack of its own. */
/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME static void branch(long path, long bits)
{
	if (bits == 1) {
		mark(path, 0);
	} else if (bits & 1) {
		branch(path, bits >> 1);
		__asm__ volatile("nop");
	} else {
		branch(path, bits >> 1);
	}
	KEEP_FRAME();
}

/* One new stack for each byte of input. */
static void distinct(void)
{
	for (long path = 0; getchar() != EOF; path++)
		branch(path, path + 1);
}

FRAME static void indirect(const char *text)
{
	size_t (*volatile length)(const char *) = strlen;

	mark((long)length(text), 0);
	KEEP_FRAME();
}

int main(int argc, char **argv)
{
	long count = argc > 2 ? strtol(argv[2], NULL, 10) : 1;

	if (strcmp(argv[1], "family") == 0) {
		family(argv[0]);
	} else if (strcmp(argv[1], "values") == 0) {
		values();
	} else if (strcmp(argv[1], "distinct") == 0) {
		distinct();
	} else if (strcmp(argv[1], "indirect") == 0) {
		indirect(argv[0]);
	} else if (strcmp(argv[1], "named") == 0) {
		prctl(PR_SET_NAME, "a\"\n;\033[2J\xff");
		hidden(count);
	} else if (strcmp(argv[1], "stopped") == 0) {
		raise(SIGSTOP);
		indirect(argv[0]);
		getpgid(0);
	} else if (strcmp(argv[1], "forever") == 0) {
		hidden(count);
		puts("marked");
		fflush(stdout);
		pause();
	} else {
		hidden(count);
	}
	return 0;
}
