/* Times system calls of this process, at which call.bpf.c takes a stack in one way or another. */
#pragma once

#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <stackd/stackd.h>

#include "bench_call.skel.h"
#include "call.h"
#include "clock.h"
#include "machine.h"

static struct bench_call_bpf *skeleton;
static double best_ns[BENCH_MODES];
static long ids[BENCH_MODES];

/* It is made in the caller's frame: libc's wrapper has no frame pointer. */
static inline __attribute__((always_inline)) void make_system_call(void)
{
	bare_syscall(SYS_getppid, 0);
}

/* Returns the time. */
static double begin_round(enum bench_mode mode)
{
	skeleton->bss->mode = mode;
	return now_ns();
}

static void end_round(enum bench_mode mode, double start, unsigned calls)
{
	double each = (now_ns() - start) / calls;

	skeleton->bss->mode = BENCH_EMPTY;
	ids[mode] = skeleton->bss->last_id;
	if (!best_ns[mode] || each < best_ns[mode])
		best_ns[mode] = each;
}

/* Rounds that had another result than the last do not count: a call that fails is quick. */
static inline __attribute__((always_inline)) void time_round(enum bench_mode mode, unsigned calls)
{
	double start = begin_round(mode);

	for (unsigned i = 0; i < calls; i++)
		make_system_call();
	if (mode != BENCH_EMPTY && skeleton->bss->last_id != ids[mode])
		best_ns[mode] = 0;
	end_round(mode, start, calls);
}

/* Of the best round, less that of a program that takes no stack. */
static double cost_ns(enum bench_mode mode)
{
	return best_ns[mode] - best_ns[BENCH_EMPTY];
}

/* Attaches the program to this process. The helper stops after `helper_frames`. */
static struct stackd *start(unsigned helper_frames, unsigned max_stacks)
{
	const struct stackd_opts opts = {.sz = sizeof(opts), .max_stacks = max_stacks};
	struct stackd *sd = stackd_connect(&opts);
	struct stat space;

	skeleton = bench_call_bpf__open();
	if (!sd || !skeleton || stat("/proc/self/ns/pid", &space) < 0)
		return NULL;
	skeleton->rodata->namespace_device = major(space.st_dev) << 20 | minor(space.st_dev);
	skeleton->rodata->namespace_inode = space.st_ino;
	skeleton->rodata->own_pid = getpid();
	bpf_map__set_value_size(skeleton->maps.helper_stacks, helper_frames * sizeof(__u64));
	if (bench_call_bpf__load(skeleton) < 0 || stackd_bind(sd, skeleton->obj) < 0 ||
	    stackd_watch_pid(sd, getpid()) < 0 || bench_call_bpf__attach(skeleton) < 0)
		return NULL;
	return sd;
}
