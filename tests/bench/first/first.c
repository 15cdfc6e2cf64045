/*
 * bench_first SOCKET CGROUP HERTZ: the least profiler, for peers.py. It samples the cgroup, and
 * prints the time at which it first has a whole stack with a named frame of a runtime.
 */
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>

#include <stackd/stackd.h>

#include "bench_first.skel.h"
#include "proto/basics.h"

#define WAIT_MS 60000

static void on_stack(void *found_ns, const struct stackd_stack *stack)
{
	const struct stackd_frame *frame;

	if (stack->end != STACKD_END_COMPLETE)
		return;
	for (size_t i = 0; (frame = stackd_stack_frame(stack, i)); i++) {
		if (frame->function && frame->kind > STACKD_FRAME_NATIVE)
			*(uint64_t *)found_ns = now_ns();
	}
}

/* The events and their links last until the exit. */
static bool sample(const struct bpf_program *program, const char *cgroup, uint64_t frequency)
{
	struct perf_event_attr clock = {.type = PERF_TYPE_SOFTWARE,
					.size = sizeof(clock),
					.config = PERF_COUNT_SW_CPU_CLOCK,
					.sample_freq = frequency,
					.freq = 1};
	CLEANUP(closep) int folder = open(cgroup, O_RDONLY | O_DIRECTORY);
	bool any = false;

	for (int cpu = 0; folder >= 0 && cpu < libbpf_num_possible_cpus(); cpu++) {
		int event = (int)syscall(SYS_perf_event_open, &clock, folder, cpu, -1,
					 PERF_FLAG_PID_CGROUP);

		any |= event >= 0 && bpf_program__attach_perf_event(program, event);
	}
	return any;
}

int main(int argc, char **argv)
{
	uint64_t found_ns = 0;
	struct stackd_opts opts = {
		.sz = sizeof(opts), .socket_path = argv[1], .on_stack = on_stack, .ctx = &found_ns};
	struct stackd *sd = argc == 4 ? stackd_connect(&opts) : NULL;
	struct bench_first_bpf *skeleton = sd ? bench_first_bpf__open_and_load() : NULL;

	if (skeleton && stackd_bind(sd, skeleton->obj) == 0 &&
	    sample(skeleton->progs.on_sample, argv[2], strtoull(argv[3], NULL, 10))) {
		while (!found_ns && stackd_poll(sd, WAIT_MS) > 0)
			;
	}
	if (found_ns)
		printf("%.6f\n", (double)found_ns / 1e9);
	else
		(void)fprintf(stderr, "no stack came: %s\n", stackd_last_error());
	stackd_close(sd);
	bench_first_bpf__destroy(skeleton);
	return found_ns ? EXIT_SUCCESS : EXIT_FAILURE;
}
