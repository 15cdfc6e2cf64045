/* What the scheduler says of a task that is not the current one. It follows kernel/sched/core.c. */
#pragma once

#include "bpf/tracer/maps.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cred {
	struct {
		__u32 val;
	} uid, gid;
};

struct kernfs_node {
	__u64 id;
};

struct cgroup {
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct task_struct___scheduled {
	struct {
		__u32 cpu;
	} thread_info;
	unsigned int __state; /* NOLINT(bugprone-reserved-identifier): the kernel's name */
	int exit_state;
	char on_cpu; /* its lowest byte */
	unsigned long nvcsw, nivcsw;
	const struct cred *cred;
	struct css_set *cgroups;
	char comm[16];
};

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the kernel's name */
struct bpf_iter__task {
	struct task_struct *task;
};

#pragma clang attribute pop

/* From include/linux/sched.h. */
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_REPORT 0x7f
#define TASK_NOLOAD 0x400

/* Only an atomic operation whose result is used keeps arm64 from reordering loads. */
#define fence() (void)__sync_val_compare_and_swap(&mirror_state.fence, 0, 0)

/* The scheduler counts a switch before it clears `on_cpu`. */
static __always_inline __u64 task_switches(const struct task_struct *task)
{
	const volatile struct task_struct___scheduled *scheduled = (void *)task;

	return scheduled->nvcsw + scheduled->nivcsw;
}

/* Whether the task is on a CPU, or has been since task_switches() gave this count. */
static __always_inline bool task_has_run(const struct task_struct *task, __u64 switches)
{
	struct task_struct___scheduled *scheduled = (void *)task;

	fence();
	if (BPF_CORE_READ(scheduled, on_cpu))
		return true;
	fence();
	return task_switches(task) != switches;
}

/* The letter in /proc/PID/stat, after __task_state_index(). */
static __always_inline char task_state_letter(const struct task_struct *task)
{
	const struct task_struct___scheduled *scheduled = (void *)task;
	__u32 state = scheduled->__state, reported = (state | scheduled->exit_state) & TASK_REPORT;
	__u64 letters = 0x505a587454445352; /* "RSDTtXZP" */

	if ((state & TASK_NOLOAD) && (state & TASK_UNINTERRUPTIBLE))
		return 'I';
	if (state && !reported)
		return 'D'; /* frozen, or waiting for a real-time kernel's spinlock */
	for (; reported; reported >>= 1)
		letters >>= 8;
	return (char)letters;
}
