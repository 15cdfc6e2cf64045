/*
 * The cost of a warm stackd_get_stackid() beside bpf_get_stackid(), on the same frames of this
 * program, which has frame pointers for the helper's sake. Each figure is the best of many short
 * rounds, taken in turn, less that of a program that does neither. It needs a running daemon.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rounds.h"

#define ROUNDS 300
#define HELPER_MAX_FRAMES 127

/* With its return address and saved registers a frame has about 160 bytes: 5 kB for 32. */
#define FRAME_BYTES 128

/* The leaf, main() and the C runtime's three. */
#define OTHER_FRAMES 5

static __attribute__((noinline)) void measure(void)
{
	memset(best_ns, 0, sizeof(best_ns));
	for (int round = 0; round < ROUNDS * BENCH_MODES; round++)
		time_round(round % BENCH_MODES);
}

/* 128 distinct functions, each of which calls the next. */
static void (*const steps[128])(int left);

#define DEFINE_STEP(n)                                           \
	static __attribute__((noinline)) void step_##n(int left) \
	{                                                        \
		volatile char local[FRAME_BYTES];                \
                                                                 \
		local[0] = (char)0##n;                           \
		if (left > 1)                                    \
			steps[0##n + 1](left - 1);               \
		else                                             \
			measure();                               \
		(void)local[0];                                  \
	}
#define LIST_STEP(n) step_##n,
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define THIRTY_TWO(X, a, b, c, d) EIGHT(X, a) EIGHT(X, b) EIGHT(X, c) EIGHT(X, d)
#define STEPS(X)                      \
	THIRTY_TWO(X, 00, 01, 02, 03) \
	THIRTY_TWO(X, 04, 05, 06, 07) THIRTY_TWO(X, 10, 11, 12, 13) THIRTY_TWO(X, 14, 15, 16, 17)

/* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): the table is filled in below */
STEPS(DEFINE_STEP)
static void (*const steps[128])(int left) = {STEPS(LIST_STEP)};

/* Returns stackd's cost as a share of the helper's, or -1 if the two saw different stacks. */
static double report(struct stackd *sd)
{
	const struct stackd_stack *stack = stackd_lookup(sd, ids[BENCH_STACKD], 10000);
	double helper = best_ns[BENCH_HELPER] - best_ns[BENCH_EMPTY];
	double ours = best_ns[BENCH_STACKD] - best_ns[BENCH_EMPTY];
	__u32 key = ids[BENCH_HELPER];
	__u64 ips[HELPER_MAX_FRAMES] = {0};
	size_t same = 0;

	bpf_map__lookup_elem(skeleton->maps.helper_stacks, &key, sizeof(key), ips, sizeof(ips), 0);
	while (stack && same < stack->frame_count && same < HELPER_MAX_FRAMES &&
	       stackd_stack_frame(stack, same)->ip == ips[same])
		same++;
	/* The helper can't get through libc to the last two. */
	if (!stack || stack->end != STACKD_END_COMPLETE || same + 2 < stack->frame_count) {
		(void)fprintf(stderr, "the two stacks differ after %zu frames\n", same);
		return -1;
	}
	printf("%6zu %13zu %9.0f %9.0f %6.2f\n", stack->frame_count, same, helper, ours,
	       ours / helper);
	stackd_stack_put(stack);
	return ours / helper;
}

int main(void)
{
	static const int depths[] = {8, 32, 127};
	struct stackd *sd = start(HELPER_MAX_FRAMES);
	int status = EXIT_SUCCESS;

	if (!sd) {
		(void)fprintf(stderr, "cannot start: %s\n", stackd_last_error());
		return EXIT_FAILURE;
	}
	puts("frames helper_frames helper_ns stackd_ns  ratio");
	for (size_t i = 0; i < sizeof(depths) / sizeof(*depths); i++) {
		double ratio;

		steps[0](depths[i] - OTHER_FRAMES);
		ratio = report(sd);
		if (ratio < 0 || (depths[i] == 32 && ratio > 1))
			status = EXIT_FAILURE;
	}
	bench_call_bpf__destroy(skeleton);
	stackd_close(sd);
	return status;
}
