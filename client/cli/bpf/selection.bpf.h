/*
 * Decides in BPF whether the current task is one that the user asked for. Every program of
 * stackctl starts with selection_has_current(); record/selection.c is the other half.
 *
 * A command is followed from the end of its exec, and its descendants from their fork, so no
 * event is taken too early and none is missed.
 */
#pragma once

#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
#include <stackd/stackd.bpf.h>

#include "client/cli/bpf/kernel_types.bpf.h"
#include "client/cli/bpf/selection.h"
#include "proto/maps.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

STACKD_MAP(stacks);

ARRAY_MAP(selection, BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE, 1, struct selection_state);
ARRAY_MAP(selected_cgroup, BPF_MAP_TYPE_CGROUP_ARRAY, 0, MAX_CGROUPS, __u32);

/*
 * Not task storage: on older kernels its lookups fail while another one is preempted. Its size is
 * raised when it is used. The processes that stackctl has listed are there by their pid in its
 * namespace, with no start time.
 */
DEFINE_MAP(followed, BPF_MAP_TYPE_HASH, BPF_F_NO_PREALLOC, 1, struct process_key, __u8);

static __always_inline struct selection_state *selection_state(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&selection, &zero);
}

static __always_inline struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

static __always_inline struct upid *upid_at(struct pid *pid, __u32 level)
{
	return (void *)pid + bpf_core_field_offset(pid->numbers) +
	       (__u64)level * bpf_core_type_size(struct upid);
}

/* The number of a thread or process in stackctl's namespace, or -1 if it is not visible there. */
static __always_inline int visible_number(const struct selection_state *state, struct pid *pid)
{
	struct upid *upid = upid_at(pid, state->own_level);

	if (BPF_CORE_READ(pid, level) < state->own_level ||
	    (__u64)BPF_CORE_READ(upid, ns) != state->own_namespace)
		return -1;
	return BPF_CORE_READ(upid, nr);
}

static __always_inline int visible_pid(const struct selection_state *state)
{
	struct task_struct *task = current_task();

	return visible_number(state, BPF_CORE_READ(task, group_leader, thread_pid));
}

static __always_inline struct process_key key_of(struct task_struct *task)
{
	return (struct process_key){
		.tgid = BPF_CORE_READ(task, tgid),
		.start_time = BPF_CORE_READ(task, group_leader, start_time),
	};
}

static __always_inline int is_leader(struct task_struct *task)
{
	return BPF_CORE_READ(task, pid) == BPF_CORE_READ(task, tgid);
}

static __always_inline int current_is_followed(void)
{
	struct process_key key = key_of(current_task());

	return bpf_map_lookup_elem(&followed, &key) != NULL;
}

static __always_inline int current_is_listed(const struct selection_state *state)
{
	struct process_key key = {.tgid = visible_pid(state)};

	return bpf_map_lookup_elem(&followed, &key) &&
	       key_of(current_task()).start_time <= state->listed_ns;
}

static __always_inline int current_is_in_cgroups(const struct selection_state *state)
{
	for (__u32 i = 0; i < MAX_CGROUPS && i < state->cgroup_count; i++)
		if (bpf_current_task_under_cgroup(&selected_cgroup, i) == 1)
			return 1;
	return 0;
}

static __always_inline void follow(struct selection_state *state, struct task_struct *task)
{
	struct process_key key = key_of(task);
	__u8 yes = 1;

	if (bpf_map_update_elem(&followed, &key, &yes, BPF_ANY))
		__sync_fetch_and_add(&state->unfollowed, 1);
}

/* Tracing stackctl or the daemon would make more events for each event. */
static __always_inline int current_is_tracer(const struct selection_state *state)
{
	return bpf_get_current_pid_tgid() >> 32 == state->own_tgid || stackd_current_is_daemon();
}

static __always_inline int selection_has_current(void)
{
	struct selection_state *state = selection_state();

	if (!state)
		return 0;
	switch (state->mode) {
	case SELECT_PID:
		return (current_is_listed(state) || current_is_followed()) &&
		       !current_is_tracer(state);
	case SELECT_CGROUP:
		return current_is_in_cgroups(state) && !current_is_tracer(state);
	case SELECT_ALL:
		return visible_pid(state) >= 0 && !current_is_tracer(state);
	case SELECT_COMMAND:
		return current_is_followed();
	default:
		return 0;
	}
}

/* Never attached: stackctl runs it, to learn its own ids and the time as the kernel sees them. */
SEC("raw_tp")
int selection_identify(void *ctx __attribute__((unused)))
{
	struct selection_state *state = selection_state();
	struct task_struct *task = current_task();
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	__u32 level = BPF_CORE_READ(pid, level);
	struct upid *upid = upid_at(pid, level);

	if (!state)
		return 0;
	state->listed_ns = bpf_ktime_get_ns();
	state->own_level = level;
	state->own_namespace = (__u64)BPF_CORE_READ(upid, ns);
	state->own_tgid = BPF_CORE_READ(task, tgid);
	return 0;
}

SEC("raw_tp/sched_process_exec")
int follow_exec(void *ctx __attribute__((unused)))
{
	struct selection_state *state = selection_state();

	if (state && state->mode == SELECT_COMMAND && visible_pid(state) == (int)state->pid)
		follow(state, current_task());
	return 0;
}

SEC("raw_tp/sched_process_fork")
int follow_fork(struct bpf_raw_tracepoint_args *ctx)
{
	struct task_struct *child = (struct task_struct *)ctx->args[1];
	struct selection_state *state = selection_state();

	if (state && is_leader(child) && (current_is_followed() || current_is_listed(state)))
		follow(state, child);
	return 0;
}

/* Not at exit, after which a process still closes its files and is switched out. */
SEC("raw_tp/sched_process_free")
int follow_free(struct bpf_raw_tracepoint_args *ctx)
{
	struct task_struct *task = (struct task_struct *)ctx->args[0];
	struct process_key key;

	if (!is_leader(task))
		return 0;
	key = key_of(task);
	bpf_map_delete_elem(&followed, &key);
	return 0;
}
