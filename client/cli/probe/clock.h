/* Runs a program at each tick of the CPU time that a target uses. It needs no hardware counters. */
#pragma once

#include <bpf/libbpf.h>

#include "client/cli/record/target.h"

struct cpu_clock {
	uint64_t period_ns;
	int *events;
	size_t count;
};

/* Refuses a frequency at which the kernel would drop ticks, and sets the period. */
int cpu_clock_set_frequency(struct cpu_clock *clock, uint32_t hertz);

/* The program also runs for tasks outside the target, and must leave them out. */
int cpu_clock_attach(struct cpu_clock *clock, const struct bpf_program *program,
		     const struct target *target);
void cpu_clock_close(struct cpu_clock *clock);
