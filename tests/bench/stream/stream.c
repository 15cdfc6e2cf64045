/*
 * How soon and how fast stacks reach a client. One thread makes stacks of 32 frames under a uprobe.
 * The other is the client: it looks up each event's stack, checks its names and gives its id back.
 * All options are the defaults. It needs a running daemon, and $STACKD_PID for that one's CPU time.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench_stream.skel.h"
#include "proto/basics.h"
#include "stacks.h"

#define MOST_P99_MS 5
#define WAIT_MS 10000

struct phase {
	const char *name;
	uint32_t calls;
	uint32_t per_second; /* 0 for as fast as the probe allows */
	bool new_stacks;
	bool new_addresses; /* so that each stack has to wait for a worker */
	double most_p99_ms; /* 0 for no target */
};

static const struct phase warm_up = {"warm-up", 1, 0, true, false, 0};
static const struct phase phases[] = {
	{"new addresses", CALL_SITES - 1, 500, true, true, MOST_P99_MS},
	{"new stacks", 250000, 50000, true, false, 0},
	{"repeats", 500000, 0, false, false, 0},
};

static struct {
	const struct phase *phase;
	uint32_t first_number;
	uint64_t *times; /* of each call, and then how long it took to arrive */
	uint64_t making_ns;
	uint32_t right;
	bool made;
} run;

static struct bench_stream_bpf *skeleton;
static struct stackd *sd;

static uint32_t number_of_call(uint32_t call)
{
	return run.first_number + (run.phase->new_stacks ? call : 0);
}

/* The calls of each millisecond come together. */
static void wait_for_turn(uint64_t start, uint32_t call)
{
	uint64_t due = start + 1000ULL * call / run.phase->per_second * NS_PER_MS;
	struct timespec until = {(time_t)(due / NS_PER_SEC), (long)(due % NS_PER_SEC)};

	if (due > now_ns())
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static void *make_stacks(void *unused)
{
	uint64_t start = now_ns();

	for (uint32_t call = 0; call < run.phase->calls; call++) {
		if (run.phase->per_second)
			wait_for_turn(start, call);
		skeleton->bss->next_value = call;
		run.times[call] = now_ns();
		stack_make(number_of_call(call), run.phase->new_addresses ? call + 1 : 0);
	}
	run.making_ns = now_ns() - start;
	__atomic_store_n(&run.made, true, __ATOMIC_RELEASE);
	return unused;
}

static void on_event(void *ctx, const struct stackd_event *event)
{
	const struct stackd_stack *stack = stackd_lookup(sd, event->stack_id, 0);

	(void)ctx;
	run.times[event->value] = now_ns() - run.times[event->value];
	run.right += stack_read(stack) == number_of_call(event->value);
	stackd_stack_put(stack);
	if (run.phase->new_stacks)
		stackd_forget(sd, event->stack_id);
}

static double seconds(clockid_t clock)
{
	struct timespec time = {0};

	clock_gettime(clock, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double daemon_seconds(void)
{
	const char *pid = getenv("STACKD_PID");
	clockid_t clock;

	return pid && !clock_getcpuclockid((pid_t)strtol(pid, NULL, 10), &clock) ? seconds(clock)
										 : 0;
}

static int compare_times(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static double percentile_ms(unsigned percent)
{
	size_t rank = (size_t)(run.phase->calls - 1) * percent / 100;

	return (double)run.times[rank] / 1e6;
}

static void make_and_receive(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, make_stacks, NULL) != 0)
		return;
	while (!__atomic_load_n(&run.made, __ATOMIC_ACQUIRE))
		stackd_poll(sd, 100);
	pthread_join(thread, NULL);
	stackd_sync(sd, WAIT_MS);
	while (stackd_poll(sd, 0) > 0)
		;
}

/* Returns whether it met its targets. A call counts as lost unless its right stack has come. */
static bool measure(const struct phase *phase)
{
	CLEANUP(freep) uint64_t *times = calloc(phase->calls, sizeof(*times));
	double daemon = daemon_seconds(), client = seconds(CLOCK_THREAD_CPUTIME_ID), rate;

	if (!times)
		return false;
	run = (__typeof__(run)){phase, run.first_number + (run.phase ? run.phase->calls : 0),
				.times = times};
	make_and_receive();
	daemon = daemon_seconds() - daemon;
	client = seconds(CLOCK_THREAD_CPUTIME_ID) - client;
	rate = phase->calls / ((double)run.making_ns / 1e9);
	qsort(times, phase->calls, sizeof(*times), compare_times);
	if (phase != &warm_up)
		printf("%-13s %6u %8.0f %6u %9.2f %6.2f %9.1f %9.1f\n", phase->name, phase->calls,
		       rate, phase->calls - run.right, percentile_ms(50), percentile_ms(99),
		       1e6 * daemon / phase->calls, 1e6 * client / phase->calls);
	return run.right == phase->calls && rate >= 0.99 * phase->per_second &&
	       (!phase->most_p99_ms || percentile_ms(99) <= phase->most_p99_ms);
}

static bool start(void)
{
	const struct stackd_opts opts = {.sz = sizeof(opts), .on_event = on_event};
	LIBBPF_OPTS(bpf_uprobe_opts, probe, .func_name = "probed");

	sd = stackd_connect(&opts);
	skeleton = sd ? bench_stream_bpf__open_and_load() : NULL;
	if (!skeleton || stackd_bind(sd, skeleton->obj) < 0 || stackd_watch_pid(sd, getpid()) < 0)
		return false;
	skeleton->links.on_call = bpf_program__attach_uprobe_opts(skeleton->progs.on_call, getpid(),
								  "/proc/self/exe", 0, &probe);
	return skeleton->links.on_call && measure(&warm_up);
}

static bool report_failed_calls(void)
{
	struct stackd_counters counters = {.sz = sizeof(counters)};

	if (stackd_counters(sd, &counters) < 0)
		return false;
	printf("ring_full %lu, max_stacks %lu, lost_stacks %lu, lost_events %lu\n",
	       counters.ring_full, counters.max_stacks, counters.lost_stacks, counters.lost_events);
	return true;
}

int main(void)
{
	bool met = true;

	if (!start()) {
		(void)fprintf(stderr, "cannot get a first stack: %s\n", stackd_last_error());
		return EXIT_FAILURE;
	}
	puts("               calls a_second   lost median_ms p99_ms daemon_us client_us");
	for (size_t i = 0; i < ARRAY_SIZE(phases); i++)
		met &= measure(&phases[i]);
	met &= report_failed_calls();
	bench_stream_bpf__destroy(skeleton);
	stackd_close(sd);
	return met ? EXIT_SUCCESS : EXIT_FAILURE;
}
