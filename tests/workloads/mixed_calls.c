/* Reaches leaf() in six ways: directly, through libc, through a library, in a thread, at exit. */
#include <pthread.h>
#include <stdlib.h>

#include "workload.h"

void relay(void (*callback)(void), int size);

FRAME void leaf(void)
{
	KEEP_FRAME();
}

static FRAME void below_large_frame(void)
{
	volatile char buffer[9000];

	for (unsigned int i = 0; i < sizeof(buffer); i++)
		buffer[i] = 0;
	leaf();
	KEEP_FRAME();
}

static int compare(const void *left, const void *right)
{
	relay(leaf, 100);
	return *(const int *)left - *(const int *)right;
}

static inline __attribute__((always_inline)) void sort_two(void)
{
	int numbers[] = {2, 1};

	qsort(numbers, 2, sizeof(numbers[0]), compare);
	KEEP_FRAME();
}

static FRAME void jumps_to_leaf(void)
{
	leaf();
}

static void *in_thread(void *argument)
{
	sort_two();
	return argument;
}

int main(void)
{
	pthread_t thread;

	jumps_to_leaf();
	below_large_frame();
	relay(below_large_frame, 300);
	sort_two();
	if (pthread_create(&thread, NULL, in_thread, NULL) || pthread_join(thread, NULL))
		return 1;
	return atexit(leaf);
}
