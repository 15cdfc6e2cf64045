/*
 * Threads that wait for good, each with a name. Once they all do, a last one prints "ready" and its
 * id, and ends.
 *
 *	stuck_threads hung	in different ways; "interrupted" is printed if one sees EINTR
 *	stuck_threads vfork	one is in uninterruptible sleep
 *	stuck_threads orphans	the first has ended
 *	stuck_threads unmapped	one's stack is in no page table, as if it had been swapped out
 *	stuck_threads busy	others go back and forth between two stacks
 *	stuck_threads churn	others come and go
 *	stuck_threads many N	N have one stack
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "workload.h"

#define STACK_SIZE (256 << 10)

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static int never[2];
static void *shared_stack;
static _Atomic int arrived, expected = 1;

/* After this a thread sleeps nowhere but in its last call. */
static void arrive(const char *name)
{
	pthread_setname_np(pthread_self(), name);
	arrived++;
}

FRAME static void wait_in_read(const char *name)
{
	char byte;

	arrive(name);
	while (read(never[0], &byte, 1))
		puts("interrupted");
}

FRAME static void *reader(void *name)
{
	wait_in_read(name);
	return NULL;
}

FRAME static void *deadlocked(void *name)
{
	arrive(name);
	pthread_mutex_lock(&held);
	return NULL;
}

/* The kernel never restarts this call, not even after a stop. */
FRAME static void *poller(void *name)
{
	int fd = epoll_create1(0);

	arrive(name);
	while (epoll_wait(fd, &(struct epoll_event){0}, 1, -1))
		puts("interrupted");
	return NULL;
}

/* Each frame has a page or more, and the lowest has never touched most of its own. */
FRAME static void descend(int depth, const char *name) /* NOLINT(misc-no-recursion) */
{
	volatile char *local = __builtin_alloca(depth ? 5000 : 40000);

	local[0] = 0;
	if (depth)
		descend(depth - 1, name);
	else
		wait_in_read(name);
	KEEP_FRAME();
}

FRAME static void *deep(void *name)
{
	descend(30, name);
	return NULL;
}

FRAME static void on_signal(int number)
{
	(void)number;
	wait_in_read("handler");
	KEEP_FRAME();
}

FRAME static void *signalled(void *name)
{
	signal(SIGUSR1, on_signal);
	raise(SIGUSR1);
	return name;
}

FRAME static void *vforker(void *name)
{
	arrive(name);
	if (vfork() == 0) { /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
		pause();    /* NOLINT(clang-analyzer-unix.Vfork) */
		_exit(0);
	}
	return NULL;
}

FRAME static void work(int naps)
{
	for (volatile int i = 0; i < 2000; i++)
		continue;
	if (naps)
		usleep(1);
	KEEP_FRAME();
}

#define STEP(name, next, size)                   \
	FRAME static void name(int naps)         \
	{                                        \
		volatile char local[size] = {0}; \
		next(naps + local[0]);           \
		KEEP_FRAME();                    \
	}

STEP(left_inner, work, 8)
STEP(left_outer, left_inner, 24)
STEP(right_inner, work, 24)
STEP(right_outer, right_inner, 8)

FRAME static void *alternate(void *name)
{
	int naps = strcmp(name, "napper") == 0;

	pthread_setname_np(pthread_self(), name);
	arrived++;
	for (;;) {
		left_outer(naps);
		right_outer(naps);
	}
}

static void *brief(void *name)
{
	return name;
}

FRAME static void *churn(void *name)
{
	arrive(name);
	for (pthread_t threads[8];;) {
		for (int i = 0; i < 8; i++)
			pthread_create(&threads[i], NULL, brief, NULL);
		for (int i = 0; i < 8; i++)
			pthread_join(threads[i], NULL);
	}
}

static void start(void *(*function)(void *), const char *name, void *stack)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	if (stack)
		pthread_attr_setstack(&attributes, stack, STACK_SIZE);
	expected++;
	if (pthread_create(&thread, &attributes, function, (void *)name))
		abort();
}

static int others_wait(void)
{
	static const char *const restless[] = {"watcher", "spinner", "napper", "churn"};
	DIR *tasks = opendir("/proc/self/task");
	int all = 1;

	for (struct dirent *task; all && (task = readdir(tasks));) {
		char path[300], name[16], state;
		FILE *file;

		snprintf(path, sizeof(path), "/proc/self/task/%s/stat", task->d_name);
		file = task->d_name[0] == '.' ? NULL : fopen(path, "r");
		if (file && fscanf(file, "%*d (%15[^)]) %c", name, &state) == 2) {
			all = state == (strcmp(name, "vforker") ? 'S' : 'D') || state == 'Z';
			for (size_t i = 0; i < sizeof(restless) / sizeof(*restless); i++)
				all |= strcmp(name, restless[i]) == 0;
		}
		if (file)
			fclose(file);
	}
	closedir(tasks);
	return all;
}

FRAME void ready(void)
{
	printf("ready\n%d\n", gettid());
	KEEP_FRAME();
}

static void *watcher(void *name)
{
	pthread_setname_np(pthread_self(), name);
	/* Twice, since a thread on its way may wait for a moment for another. */
	while (arrived < expected - 1 || !others_wait() || !others_wait())
		usleep(1000);
	if (shared_stack)
		madvise(shared_stack, STACK_SIZE, MADV_DONTNEED);
	ready();
	return NULL;
}

int main(int argc, char **argv)
{
	const char *mode = argv[1];

	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc < 2 || pipe(never))
		return 2;
	pthread_mutex_lock(&held);
	start(deadlocked, "deadlocked", NULL);
	if (strcmp(mode, "hung") == 0) {
		start(reader, "reader-1", NULL);
		start(reader, "reader-2", NULL);
		start(poller, "poller", NULL);
		start(deep, "deep", NULL);
		start(signalled, "handler", NULL);
	} else if (strcmp(mode, "vfork") == 0) {
		start(vforker, "vforker", NULL);
	} else if (strcmp(mode, "unmapped") == 0) {
		shared_stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
		start(deep, "deep", shared_stack);
	} else if (strcmp(mode, "busy") == 0) {
		start(alternate, "spinner", NULL);
		start(alternate, "napper", NULL);
	} else if (strcmp(mode, "churn") == 0) {
		start(churn, "churn", NULL);
	}
	for (long i = argc > 2 ? strtol(argv[2], NULL, 10) : 0; i > 0; i--)
		start(reader, "reader", NULL);
	start(watcher, "watcher", NULL);
	if (strcmp(mode, "orphans") == 0) {
		arrive("first");
		pthread_exit(NULL);
	}
	wait_in_read("first");
	return 0;
}
