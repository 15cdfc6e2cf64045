/* The deferred path: sends the registers and the whole stack, for the daemon to walk. */
#pragma once

#include "bpf/tracer/code.h"
#include "bpf/tracer/report.h"
#include "bpf/tracer/snapshot_links.h"
#include "bpf/tracer/snapshot_pages.h"
#include "bpf/tracer/snapshot_signals.h"
#include "bpf/tracer/snapshot_vmas.h"
#include "bpf/tracer/user_memory.h"

/* One snapshot: how many pages it looks at, and how many it copies. */
#define SNAPSHOT_MAX_SCANNED 2304
#define SNAPSHOT_MAX_PAGES 512
/*
 * A stack that the program allocated may end anywhere in its mapping, and the heap may follow. So
 * past the first number of pages it is copied only with room to spare, and up to the second.
 */
#define SNAPSHOT_LIKELY_PAGES 64
#define SNAPSHOT_UNLIKELY_PAGES (SNAPSHOT_MAX_PAGES - 2 * SNAPSHOT_THREAD_PAGES)

/* What one process may have waiting for the daemon: a quarter of what the daemon keeps. */
#define SNAPSHOT_PROCESS_BUDGET (128 << 20)

_Static_assert(SNAPSHOT_MAX_PAGES < SNAPSHOT_GREEDY_FILL / WALK_PAGE_SIZE, "one snapshot fits");

/* Further from sp than this, the upper end of a stack belongs to some other stack. */
#define SNAPSHOT_MAX_STACK (64 << 20)

/* How much of the thread's own stack is copied while it runs on another. */
#define SNAPSHOT_THREAD_PAGES 32

/* The kernel puts a signal context within this distance of the signal stack's upper end. */
#define SIGNAL_MAX_STATE 16384

/* Copies the page at the end of a range and extends the range. Returns whether to stop. */
static __always_inline bool snapshot_page(struct scratch *work, __u32 range_index, __u64 limit)
{
	const struct activity *process;
	struct raw_range *range;
	bool is_resident;

	range = &ELEMENT(work->snapshot.ranges, range_index);
	process = array_at(&activity, work->header.pid % ACTIVITY_SLOTS);
	if (!process || range->end >= limit || work->snapshot.pages >= SNAPSHOT_MAX_PAGES)
		return true;
	is_resident = window_fill(work, range->end & -sizeof(struct raw_line));
	range->end = (range->end | (WALK_PAGE_SIZE - 1)) + 1;
	/* A hole, as under a large local that was never touched, doesn't end the stack. */
	if (!is_resident)
		return false;
	if (!ring_has_room(process->snapshot_bytes) || !send_page(work))
		work->snapshot.pages = SNAPSHOT_FAILED;
	else
		work->snapshot.pages++;
	return false;
}

struct snapshot_loop {
	struct scratch *work;
	__u64 limit;
	__u64 range_index;
	__u64 likely_pages;
};

static __always_inline bool has_room_to_spare(const struct scratch *work)
{
	const struct activity *process = array_at(&activity, work->header.pid % ACTIVITY_SLOTS);

	return process && process->snapshot_bytes < SNAPSHOT_PROCESS_BUDGET / 4 &&
	       work->snapshot.pages < SNAPSHOT_UNLIKELY_PAGES &&
	       bpf_ringbuf_query(&raw_ring, BPF_RB_AVAIL_DATA) < SNAPSHOT_GREEDY_FILL / 2;
}

LOOP_CALLBACK(snapshot_page_step, const struct snapshot_loop *loop)
{
	return (loop->work->snapshot.pages >= loop->likely_pages &&
		!has_room_to_spare(loop->work)) ||
	       snapshot_page(loop->work, loop->range_index, loop->limit) != 0;
}

/* The end of the anonymous memory around `sp`. After an overflow, that is in a guard instead. */
static __always_inline __u64 mapping_limit(struct scratch *work, __u64 sp)
{
	struct vma_cursor *cursor = &vma_search_of(work)->cursor;

	vma_cursor_reset(cursor);
	vma_find_code(cursor, sp);
	if (is_anonymous_data(cursor))
		return cursor->last + 1;
	return sp + (__u64)SNAPSHOT_MAX_PAGES * WALK_PAGE_SIZE;
}

/* A `limit` of 0 is for a stack whose end is unknown. */
GLOBAL_SUBPROG int snapshot_range(struct scratch *work, __u32 range_index, __u64 sp, __u64 limit)
{
	struct snapshot_loop loop = {work, limit, range_index, SNAPSHOT_MAX_PAGES};
	struct raw_range *range;

	if (!work)
		return 0;
	if (!limit) {
		loop.limit = mapping_limit(work, sp);
		loop.likely_pages = (__u64)work->snapshot.pages + SNAPSHOT_LIKELY_PAGES;
	}
	range = &ELEMENT(work->snapshot.ranges, range_index);
	range->start = (sp - ARCH_RED_ZONE) & ~(sizeof(__u64) - 1);
	range->end = range->start;
	bpf_loop(SNAPSHOT_MAX_SCANNED, snapshot_page_step, &loop, 0);
	return 0;
}

/*
 * The upper end of the stack that has `sp`, or 0. The main thread's ends at `start_stack`, and that
 * of a thread which the C library has made ends at its thread pointer.
 */
static __always_inline __u64 stack_limit(const struct task_struct *task, __u64 sp)
{
	__u64 thread = arch_thread_pointer(task), first = task->mm->start_stack;

	if (first - sp < SNAPSHOT_MAX_STACK)
		return first + sizeof(__u64);
	if (thread - sp < SNAPSHOT_MAX_STACK && (task->flags & PF_FORKNOEXEC))
		return thread;
	return 0;
}

/* Moves the walk's sp down a page, if that is resident. */
LOOP_CALLBACK_ON(find_stack_bottom, struct scratch *work)
{
	__u64 below = (work->walk.sp - 1) & ~(__u64)(WALK_PAGE_SIZE - 1);
	__u8 byte;

	if (bpf_probe_read_user(&byte, sizeof(byte), (void *)below))
		return true;
	work->walk.sp = below;
	return false;
}

/*
 * The CFI can lead from a stack that the program switched to back to the thread's own, as it does
 * from a signal stack with SS_AUTODISARM. Only the walk will tell where, so this copies its top.
 */
static __always_inline void snapshot_thread_stack(struct scratch *work,
						  const struct task_struct *task)
{
	__u64 first = task->mm->start_stack + sizeof(__u64), thread = arch_thread_pointer(task);
	__u64 top = task->pid == task->tgid ? first : thread;

	if (work->snapshot.ranges[0].start < top && top <= work->snapshot.ranges[0].end)
		return;
	work->walk.sp = top;
	bpf_loop(SNAPSHOT_THREAD_PAGES, find_stack_bottom, &work, 0);
	snapshot_range(work, 1, work->walk.sp + ARCH_RED_ZONE, top);
}

/* As stack_limit(), but `sp` may be on either of a runtime's stacks: takes the nearer end. */
static __always_inline __u64 runtime_stack_limit(const struct task_struct *task,
						 const struct capture *capture, __u64 sp)
{
	__u64 size = capture ? capture->stack_end - sp : SNAPSHOT_MAX_STACK;

	if (capture && capture->other_stack_end - sp < size)
		size = capture->other_stack_end - sp;
	return size < SNAPSHOT_MAX_STACK ? sp + size : stack_limit(task, sp);
}

/*
 * Looks for the signal context that leads off the signal stack, and leaves its sp in the walk. See
 * get_sigframe() in arch/x86/kernel/signal.c and arch/arm64/kernel/signal.c.
 */
LOOP_CALLBACK_ON(find_interrupted_stack, struct scratch *work)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	__u64 top = (task->sas_ss_sp + task->sas_ss_size) & ~(__u64)(ARCH_SIGNAL_ALIGN - 1);
	__u64 context = top - (index + 3ULL) * ARCH_SIGNAL_ALIGN;

	if (read_user_word(context + ARCH_SIGNAL_STACK_BASE) != task->sas_ss_sp ||
	    read_user_word(context + ARCH_SIGNAL_STACK_SIZE) != task->sas_ss_size)
		return false;
	read_user(&work->walk.sp, sizeof(work->walk.sp), context + arch_signal_offset(ARCH_REG_SP));
	return true;
}

GLOBAL_SUBPROG int snapshot_stacks(struct scratch *work)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	const struct capture *capture;
	__u64 sp;

	if (!work)
		return 0;
	capture = call_capture(work);
	work->header.type = RAW_PAGE;
	work->header.time_ns = bpf_ktime_get_ns();
	work->window.header = work->header;
	work->snapshot.pages = 0;
	work->snapshot.bytes = 0;
	__builtin_memset(work->snapshot.ranges, 0, sizeof(work->snapshot.ranges));

	sp = work->walk.start.regs[ARCH_REG_SP];
	if (sp - task->sas_ss_sp < task->sas_ss_size) {
		snapshot_range(work, 1, sp, task->sas_ss_sp + task->sas_ss_size);
		work->walk.sp = 0;
		bpf_loop(SIGNAL_MAX_STATE / ARCH_SIGNAL_ALIGN, find_interrupted_stack, &work, 0);
		sp = work->walk.sp;
	}
	if (sp) {
		__u64 limit = runtime_stack_limit(task, capture, sp);

		/* A stack that the program has mapped can lie just below the thread's. */
		if (limit == arch_thread_pointer(task) &&
		    !stack_holds(&work->walk.start.own_stack, sp) &&
		    mapping_limit(work, sp) < work->walk.start.own_stack.low)
			limit = 0;
		snapshot_range(work, 0, sp, limit);
	}
	if (capture && capture->other_sp)
		snapshot_range(work, 2, capture->other_sp,
			       runtime_stack_limit(task, capture, capture->other_sp));
	else if (!work->snapshot.ranges[1].end && !(capture && capture->stack_end))
		snapshot_thread_stack(work, task);
	return 0;
}

/* Returns where the copy of the next linked stack is to end, or 0 if it has been copied. */
static __always_inline __u64 measure_linked_stack(struct scratch *work, __u64 sp)
{
	const struct walk_stack *own = &work->walk.start.own_stack;
	bool is_own = stack_holds(own, sp);
	__u64 limit = is_own ? own->low + own->size : mapping_limit(work, sp);
	__u64 end = search_linked_stack(work, limit), copied = copied_until(work, sp);

	if (is_own)
		return copied ? 0 : limit;
	return copied >= end ? 0 : end;
}

/* A runtime that knows where its stack ends has said what else is needed. */
static __always_inline void snapshot_linked_stacks(struct scratch *work)
{
	const struct capture *capture = call_capture(work);
	__u64 sp;

	if (capture && capture->stack_end)
		return;
	sp = work->snapshot.ranges[0].start + ARCH_RED_ZONE;
	if (!(work->walk.start.flags & START_MAY_SWITCH) &&
	    stack_holds(&work->walk.start.own_stack, sp))
		return;
	begin_link_search(work, sp);
#pragma clang loop unroll(disable)
	for (int i = SNAPSHOT_FIRST_LINKED; i < SNAPSHOT_RANGES; i++) {
		__u64 end;

		sp = next_linked_stack(work);
		if (!sp)
			break;
		end = measure_linked_stack(work, sp);
		if (end)
			snapshot_range(work, i, sp, end);
	}
}

/* Sends the record that ends a snapshot under a new id, and returns that. */
GLOBAL_SUBPROG int send_snapshot(struct scratch *work, const struct session_entry *session)
{
	struct capture *capture = work ? call_capture(work) : NULL;
	__u64 first_size, second_size, capture_size = 0, ahead_size = 0, size;
	struct activity *process;
	struct bpf_dynptr record;
	int id;

	if (!work || !session)
		return -ENOTCONN;
	process = array_at(&activity, work->header.pid % ACTIVITY_SLOTS);
	if (!process)
		return -ENOTCONN;
	first_size = raw_start_first_size(at_most(work->walk.start.return_count, WALK_MAX_RETURNS));
	second_size =
		raw_start_second_size(at_most(work->walk.start.kernel_count, WALK_MAX_KERNEL));
	if (capture)
		capture_size = offsetof(struct capture, frames) +
			       capture->frame_count * sizeof(struct walk_frame);
	if (capture && capture->run_count)
		ahead_size = work->walk.frame_count * sizeof(struct walk_frame);
	if (capture_size > sizeof(*capture) || ahead_size > sizeof(work->walk.frames))
		return -EFAULT;
	size = sizeof(work->snapshot) + first_size + second_size + capture_size + ahead_size;
	work->header.type = RAW_SNAPSHOT;
	work->snapshot.bytes += size;

	id = raw_reserve(size, &record) ? take_id(work, session) : -ENOMEM;
	if (id < 0) {
		bpf_ringbuf_discard_dynptr(&record, 0);
		return id;
	}
	bpf_dynptr_write(&record, 0, &work->snapshot, sizeof(work->snapshot), 0);
	size = sizeof(work->snapshot);
	bpf_dynptr_write(&record, size, &work->walk.start, at_most(first_size, RAW_START_SPLIT), 0);
	size += first_size;
	bpf_dynptr_write(&record, size, (__u8 *)&work->walk.start + RAW_START_SPLIT,
			 at_most(second_size, sizeof(work->walk.start) - RAW_START_SPLIT), 0);
	size += second_size;
	if (capture)
		bpf_dynptr_write(&record, size, capture, at_most(capture_size, sizeof(*capture)),
				 0);
	bpf_dynptr_write(&record, size + capture_size, work->walk.frames,
			 at_most(ahead_size, sizeof(work->walk.frames)), 0);
	__sync_fetch_and_add(&process->snapshot_bytes, work->snapshot.bytes);
	bpf_ringbuf_submit_dynptr(&record, raw_wakeup(false));
	count(work, deferred);
	return id;
}

/* Returns a new id for a stack that the daemon will walk. */
GLOBAL_SUBPROG int report_snapshot(struct scratch *work, const struct session_entry *session)
{
	const struct activity *process;
	bool is_published;

	if (!work || !session)
		return -ENOTCONN;
	if (session_is_full(work, session))
		return -ENOSPC;
	process = array_at(&activity, work->header.pid % ACTIVITY_SLOTS);
	if (!process || process->snapshot_bytes >= SNAPSHOT_PROCESS_BUDGET ||
	    !ring_has_room(process->snapshot_bytes))
		return -EAGAIN;
	if (pass_is_void())
		return -EINPROGRESS;
	snapshot_stacks(work);
	snapshot_linked_stacks(work);
	if (work->snapshot.pages == SNAPSHOT_FAILED || pass_is_void() ||
	    !send_mended_contexts(work))
		return -EAGAIN;
	work->last_caller.publications = 0;
	is_published = find_process(bpf_get_current_task_btf(), work->header.pid, &work->process);
	send_snapshot_vmas(work, is_published,
			   is_published && is_up_to_date(&work->process, work->header.pid));
	return send_snapshot(work, session);
}
