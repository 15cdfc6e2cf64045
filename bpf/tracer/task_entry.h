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

static __always_inline __u32 own_tid(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *upid = pid_at_level(pid, BPF_CORE_READ(pid, level));

	return BPF_CORE_READ(upid, nr);
}

static __always_inline void describe_thread(struct task_struct *task)
{
	const struct session_entry *session = array_at(&sessions, own_call.token % MAX_SESSIONS);
	const struct task_struct___scheduled *scheduled = (void *)task;
	const struct control *daemon = array_at(&control, 0);
	struct record_thread *thread = &own_call.thread.record;

	if (!session || !daemon)
		return;
	own_call.thread.process = pid_in_namespace(task, &daemon->pids);
	own_call.thread.own_tid = own_tid(task);
	thread->pid = pid_in_namespace(task, &session->pids);
	thread->tid = tid_in_namespace(task, &session->pids);
	thread->cpu = scheduled->thread_info.cpu;
	thread->state = task_state_letter(task);
	thread->time_ns = bpf_ktime_get_ns();
	thread->cgroup_id = scheduled->cgroups->dfl_cgrp->kn->id;
	bpf_probe_read_kernel_str(thread->comm, sizeof(thread->comm), scheduled->comm);
}

static __always_inline void read_task_kernel_stack(struct task_struct *task, __u64 flags,
						   struct walk_start *start)
{
	long size = 0;

	if (!(flags & BPF_F_USER_STACK) || (flags & STACKD_F_MIXED))
		size = bpf_get_task_stack(task, start->kernel, sizeof(start->kernel), 0);
	start->kernel_count = size > 0 ? size / sizeof(__u64) : 0;
}

static __always_inline void end_task_call(struct stackd_slot *slot, int result)
{
	own_call.thread.record.stack_id = result;
	if (slot)
		slot->result = result;
	if (slot && makes_own_calls)
		slot->owner = 0;
}

/*
 * Does all that needs the iterator's pointer to the task, and returns whether the walk can begin.
 * This is apart so that the entry's frame is no larger than the others'.
 */
static __noinline int begin_task_call(void *ctx, struct task_struct *task)
{
	int result = mirror_begin_pass(task);
	struct stackd_slot *slot;
	struct scratch *work;
	__u64 index;

	/* The state is read within the pass, and no slot is held while the copying sleeps. */
	if (makes_own_calls) {
		describe_thread(task);
		/* A thread outside the client's pid namespace is none of its business. */
		if (!result && !own_call.thread.record.tid) {
			mirror_release();
			result = -ESRCH;
		}
		claim_own_slot(ctx);
	}
	slot = slot_of((__u64)ctx, &index);
	work = slot && !result ? array_at(&scratch, index) : NULL;
	if (work && slot->op == STACKD_OP_GET_STACKID) {
		read_task_kernel_stack(task, slot->flags, &work->walk.start);
		return true;
	}
	if (!result)
		mirror_release();
	end_task_call(slot, result ?: work ? -EINVAL : -EBUSY);
	return false;
}

/* Makes one pass. The result 1 keeps the daemon's iterator at its task, for the next. */
SEC("iter.s/task")
int native_task_entry(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct stackd_slot *slot;
	__u64 index;

	if (!task)
		return 0;
	if (!begin_task_call(ctx, task))
		return makes_own_calls;
	slot = slot_of((__u64)ctx, &index);
	if (slot)
		end_task_call(slot, (int)serve_slot(NULL, true, slot, index));
	mirror_release();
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
