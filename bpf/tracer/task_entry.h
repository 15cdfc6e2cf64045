/* The entry for task iterators, and the programs by which the daemon takes a thread's stack. */
#pragma once

#include "bpf/tracer/entry.h"

/* Holds the entry for perf events. */
struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} sample_entry SEC(".maps");

/* The daemon runs the entry as an iterator of its own, and so it has no caller. */
const volatile bool makes_own_calls;

/* Does for the daemon what stackd.bpf.h does for a client. Returns the slot, or NULL. */
static __always_inline struct stackd_slot *claim_own_slot(void *ctx)
{
	struct stackd_slots *slots = array_at(&call_slots, 0);

	for (int i = 0; slots && i < STACKD_SLOTS_PER_CPU; i++) {
		struct stackd_slot *slot = &slots->slot[i];

		if (__sync_val_compare_and_swap(&slot->owner, 0, (__u64)ctx))
			continue;
		slot->token = own_call.token;
		slot->flags = own_call.flags;
		slot->result = -ENOTCONN;
		slot->version = STACKD_ABI_VERSION;
		slot->op = STACKD_OP_GET_STACKID;
		return slot;
	}
	return NULL;
}

static __always_inline void describe_thread(struct task_struct *task)
{
	const struct session_entry *session = array_at(&sessions, own_call.token % MAX_SESSIONS);
	const struct task_struct___scheduled *scheduled = (void *)task;
	const struct control *daemon = array_at(&control, 0);
	struct record_thread *thread = &own_call.thread;

	if (!session || !daemon)
		return;
	own_call.process = pid_in_namespace(task, &daemon->pids);
	thread->pid = pid_in_namespace(task, &session->pids);
	thread->tid = tid_in_namespace(task, &session->pids);
	thread->cpu = scheduled->thread_info.cpu;
	thread->state = task_state_letter(task);
	thread->time_ns = bpf_ktime_get_ns();
	thread->cgroup_id = scheduled->cgroups->dfl_cgrp->kn->id;
	bpf_probe_read_kernel_str(thread->comm, sizeof(thread->comm), scheduled->comm);
}

/*
 * Returns 0 if the pass can begin. This is apart so that the entry's frame is no larger than the
 * others'.
 */
static __noinline int begin_task_call(void *ctx, struct task_struct *task)
{
	int result = mirror_begin_pass(task);

	if (!makes_own_calls)
		return result;
	/* The state is read within the pass, and no slot is held while the copying sleeps. */
	describe_thread(task);
	if (!result && !claim_own_slot(ctx)) {
		mirror_release();
		return -EBUSY;
	}
	return result;
}

/* Makes one pass. The result 1 keeps the daemon's iterator at its task, for the next. */
SEC("iter.s/task")
int native_task_entry(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct stackd_slot *slot;
	__u64 index;
	int result;

	if (!task)
		return 0;
	result = begin_task_call(ctx, task);
	slot = slot_of((__u64)ctx, &index);
	if (!result) {
		result = slot ? serve_slot(NULL, task, slot, index) : -EBUSY;
		mirror_release();
	}
	own_call.thread.stack_id = result;
	if (slot)
		slot->result = result;
	if (slot && makes_own_calls)
		slot->owner = 0;
	return makes_own_calls;
}

/* The entry takes this function's place, as in stackd.bpf.h. */
static __noinline int enter_sample_entry(void *ctx)
{
	int result = 0;

	bpf_tail_call(ctx, &sample_entry, 0);
	__asm__ volatile("" : "+r"(result));
	return result;
}

/* For a thread that stays on a CPU, whose saved registers are stale. */
SEC("perf_event")
int sample_thread(void *ctx)
{
	volatile struct stackd_slot *slot;
	int unused;

	if (own_call.sample != SAMPLE_WANTED)
		return 0;
	slot = claim_own_slot(ctx);
	if (!slot)
		return 0;
	unused = enter_sample_entry(ctx);
	__asm__ volatile("" : : "r"(unused) : "memory");
	own_call.sample_result = (int)slot->result;
	slot->owner = 0;
	own_call.sample = SAMPLE_TAKEN;
	return 0;
}
