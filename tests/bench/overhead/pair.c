/*
 * Nanoseconds for a malloc() and its free(): by libc's own entries, and through what is preloaded.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define ROUNDS 200
#define PAIRS 200000

void *__libc_malloc(size_t size);
void __libc_free(void *block);

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

#define KEEP_BEST(best, allocate, release)                  \
	do {                                                \
		double begin = now(), each;                 \
                                                            \
		for (int i = 0; i < PAIRS; i++) {           \
			void *block = allocate(64);         \
                                                            \
			__asm__ volatile("" : "+r"(block)); \
			release(block);                     \
		}                                           \
		each = (now() - begin) / PAIRS;             \
		best = each < best ? each : best;           \
	} while (0)

int main(void)
{
	double direct = 1e9, preloaded = 1e9;

	for (int round = 0; round < ROUNDS; round++) {
		KEEP_BEST(direct, __libc_malloc, __libc_free);
		KEEP_BEST(preloaded, malloc, free);
	}
	printf("%.2f %.2f\n", direct, preloaded);
	return 0;
}
