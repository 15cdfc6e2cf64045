/*
 * usage: bench_malloc [COMMAND...]
 *
 * The mean cost of stackd_get_stackid() at every malloc() of a compiler's run, from its first call
 * on, beside what bpf_get_stackid() costs for as many frames. The helper can't walk the compiler,
 * so it is measured on this program's own frames, warm, by its best round, and is charged for no
 * more than its 127 frames. It needs a running daemon.
 *
 * The command runs twice. The first time the daemon has yet to build the compiler's table, and
 * calls fail once the process has used up its budget of snapshots. Failed calls count on neither
 * side.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "totals.h"

#include "bench_malloc.skel.h"
#include "chain.h"
#include "rounds.h"

#define TARGET_RATIO 1.0
#define ROUNDS 20
#define CALLS 100

/* What the helper finds beside the chain: the leaf, helper_ns(), run(), main() and its caller. */
#define OTHER_FRAMES 5
#define MIN_FRAMES (OTHER_FRAMES + 2)

/* The shell replaces itself with the compiler proper, which the driver would only start. */
static char *const compile[] = {
	"sh", "-c",
	"exec \"$(g++ -print-prog-name=cc1plus)\" -quiet -imultiarch \"$(g++ -print-multiarch)\" "
	"-D_GNU_SOURCE -O2 " BENCH_INPUT " -o /dev/null",
	NULL};

struct summary {
	double calls, frames, helper_ns;
	unsigned stacks, incomplete;
};

/* Returns whether the command has succeeded. */
static bool trace(struct stackd *sd, struct bench_malloc_bpf *probe, char *const *argv)
{
	LIBBPF_OPTS(bpf_uprobe_opts, where, .func_name = "malloc");
	pid_t pid = fork();
	int status;

	if (!pid) {
		(void)raise(SIGSTOP);
		execvp(argv[0], argv);
		_exit(127);
	}
	if (pid < 0 || waitpid(pid, &status, WUNTRACED) < 0)
		return false;
	if (stackd_watch_pid(sd, pid) == 0)
		probe->links.on_malloc = bpf_program__attach_uprobe_opts(
			probe->progs.on_malloc, pid, "libc.so.6", 0, &where);
	kill(pid, probe->links.on_malloc ? SIGCONT : SIGKILL);
	return waitpid(pid, &status, 0) == pid && !status;
}

static void measure_helper(void)
{
	memset(best_ns, 0, sizeof(best_ns));
	for (int round = 0; round < 2 * ROUNDS; round++)
		time_round(round % 2 ? BENCH_HELPER : BENCH_EMPTY, CALLS);
}

/* The few stacks that are shorter than any chain count as costing the helper nothing. */
static __attribute__((noinline)) double helper_ns(size_t frames)
{
	static double known[HELPER_MAX_FRAMES + 1];

	if (frames > HELPER_MAX_FRAMES)
		frames = HELPER_MAX_FRAMES;
	if (frames >= MIN_FRAMES && !known[frames]) {
		chain_call((int)frames - OTHER_FRAMES, 0, measure_helper);
		known[frames] = cost_ns(BENCH_HELPER);
	}
	return known[frames];
}

/* Inlined, for the count of frames. Returns whether every stack was there. */
static inline __attribute__((always_inline)) bool summarize(struct stackd *sd, const __u32 *calls,
							    struct summary *sum)
{
	for (int id = 1; id < MALLOC_MAX_STACKS; id++) {
		const struct stackd_stack *stack;

		if (!calls[id])
			continue;
		stack = stackd_lookup(sd, id, 30000);
		if (!stack)
			return false;
		sum->calls += calls[id];
		sum->frames += (double)calls[id] * (double)stack->frame_count;
		sum->helper_ns += calls[id] * helper_ns(stack->frame_count);
		sum->stacks += stack->canonical_id == id;
		sum->incomplete += stack->end != STACKD_END_COMPLETE;
		stackd_stack_put(stack);
	}
	return sum->calls;
}

/* Returns whether the target was met. */
static bool report(const char *run, struct stackd *sd, const struct malloc_totals *totals,
		   const struct summary *sum)
{
	struct stackd_counters counters = {.sz = sizeof(counters)};
	double ours = (double)(totals->call_ns - totals->clock_ns);
	double ratio = ours / sum->helper_ns;

	stackd_counters(sd, &counters);
	printf("%-6s %7.0f %6llu %6u %8lu %10u %6.1f %9.0f %9.0f %5.2f %6.2f%s\n", run, sum->calls,
	       totals->failures, sum->stacks, counters.deferred, sum->incomplete,
	       sum->frames / sum->calls, sum->helper_ns / sum->calls, ours / sum->calls, ratio,
	       TARGET_RATIO, ratio > TARGET_RATIO ? " MISSED" : "");
	return ratio <= TARGET_RATIO;
}

/* In a session of its own, so that every stack is new. */
static __attribute__((noinline)) bool run(const char *name, char *const *argv)
{
	const struct stackd_opts opts = {.sz = sizeof(opts), .max_stacks = MALLOC_MAX_STACKS - 1};
	struct bench_malloc_bpf *probe = bench_malloc_bpf__open_and_load();
	struct stackd *sd = stackd_connect(&opts);
	struct summary sum = {0};
	bool met = false;

	if (!probe || !sd || stackd_bind(sd, probe->obj) < 0)
		(void)fprintf(stderr, "cannot start: %s\n", stackd_last_error());
	else if (!trace(sd, probe, argv))
		(void)fprintf(stderr, "the command has failed\n");
	else if (stackd_sync(sd, 30000) < 0 || !summarize(sd, probe->bss->totals.calls, &sum))
		(void)fprintf(stderr, "stacks are missing: %s\n", stackd_last_error());
	else
		met = report(name, sd, &probe->bss->totals, &sum);
	bench_malloc_bpf__destroy(probe);
	stackd_close(sd);
	return met;
}

int main(int argc, char **argv)
{
	struct stackd *sd = start(HELPER_MAX_FRAMES, 0);
	bool met;

	if (!sd) {
		(void)fprintf(stderr, "cannot start: %s\n", stackd_last_error());
		return EXIT_FAILURE;
	}
	puts("run      calls failed stacks deferred incomplete frames helper_ns stackd_ns ratio "
	     "target");
	met = run("first", argc > 1 ? argv + 1 : compile);
	met &= run("second", argc > 1 ? argv + 1 : compile);
	bench_call_bpf__destroy(skeleton);
	stackd_close(sd);
	return met ? EXIT_SUCCESS : EXIT_FAILURE;
}
