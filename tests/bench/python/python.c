/*
 * The native half of `run`, which loads it through ctypes, and of other interpreters' benchmarks.
 */
#include <stdio.h>

#include "tests/bench/call/rounds.h"

#define FRAMES 32
#define ROUNDS 300
#define CALLS 200
#define TARGET_RATIO 3

static __attribute__((noinline)) void time_helper(int frames) /* NOLINT(misc-no-recursion) */
{
	if (frames > 1)
		time_helper(frames - 1);
	else
		time_round(BENCH_HELPER, CALLS);
	__asm__ volatile("");
}

static size_t count_named_frames(const struct stackd_stack *stack)
{
	const struct stackd_frame *frame;
	size_t count = 0;

	for (size_t i = 0; (frame = stackd_stack_frame(stack, i)); i++)
		count += frame->kind != STACKD_FRAME_NATIVE && frame->function;
	return count;
}

/* Returns whether the stack was the intended one, and the target, unless 0, was met. */
static bool report(const struct stackd_stack *stack, int target)
{
	double helper = cost_ns(BENCH_HELPER);
	double ours = cost_ns(BENCH_STACKD);

	if (!stack || stack->end != STACKD_END_COMPLETE || count_named_frames(stack) != FRAMES ||
	    ids[BENCH_HELPER] < 0) {
		(void)fprintf(stderr, "a stack does not have its %d frames\n", FRAMES);
		return false;
	}
	printf("script_frames native_frames helper_ns stackd_ns  ratio\n"
	       "%13d %13zu %9.0f %9.0f %6.2f\n",
	       FRAMES, stack->frame_count - FRAMES, helper, ours, ours / helper);
	return !target || ours <= target * helper;
}

/* Both return the exit status. */
int bench_python(void);
int bench_interpreter(int target);

int bench_interpreter(int target)
{
	struct stackd *sd = start(FRAMES, 0);
	const struct stackd_stack *stack;
	bool met;

	if (!sd) {
		(void)fprintf(stderr, "cannot start: %s\n", stackd_last_error());
		return 1;
	}
	for (int round = 0; round < ROUNDS; round++) {
		time_round(BENCH_EMPTY, CALLS);
		time_helper(FRAMES);
		time_round(BENCH_STACKD, CALLS);
	}
	stack = stackd_lookup(sd, ids[BENCH_STACKD], 10000);
	met = report(stack, target);
	stackd_stack_put(stack);
	bench_call_bpf__destroy(skeleton);
	stackd_close(sd);
	return !met;
}

int bench_python(void)
{
	return bench_interpreter(TARGET_RATIO);
}
