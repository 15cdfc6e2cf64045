/*
 * A signal can interrupt a thread on its way through a uprobe that is a call (probe_call.h). No
 * unwind information fits the registers in that signal's context, and mending them takes the code,
 * which a snapshot lacks. So such a walk is deferred, and the snapshot brings mended contexts.
 */
#pragma once

#include "bpf/tracer/snapshot_pages.h"
#include "bpf/tracer/snapshot_vmas.h"
#include "bpf/tracer/thread_state.h"
#include "bpf/unwind/walk.h"

/* Whether the walk has just passed a signal that may have interrupted such a call. */
static __always_inline bool needs_mended_context(const struct walk *walk)
{
	if (!arch_has_probe_calls())
		return false;
	return walk->context > WALK_CONTEXT_LINK && arch_may_be_in_probe_call(walk->pc);
}

/* Returns false if the ring has refused it. */
static __always_inline bool send_mended_context(struct scratch *work, __u64 context)
{
	struct thread_regs *regs;
	__u8 *copy;

	copy = work->window.data;
	regs = (void *)&copy[RAW_CONTEXT_SIZE];
	work->window_limit = 0;
	if (bpf_probe_read_user(copy, RAW_CONTEXT_SIZE, (void *)context))
		return true;
#pragma clang loop unroll(full)
	for (int i = 0; i < ARCH_REG_COUNT; i++)
		regs->value[i] = LOAD_AT(__u64, copy, arch_signal_offset(i));
	if (!arch_leave_probe_call(regs))
		return true;
#pragma clang loop unroll(full)
	for (int i = 0; i < ARCH_REG_COUNT; i++)
		*(__u64 *)&copy[arch_signal_offset(i)] = regs->value[i];
	work->window.address = raw_mended_context(context);
	return send_page(work);
}

/* One that is left over from an earlier signal does no harm, since no walk arrives at it. */
LOOP_CALLBACK_ON(find_signal_context, struct scratch *work)
{
	struct vma_search *search = vma_search_of(work);
	__u64 context = search->words.start, mark;

	search->words.start += ARCH_SIGNAL_ALIGN;
	if (context + ARCH_SIGNAL_MARK_OFFSET >= search->words.end)
		return true;
	if (!walk_read(&work->walk, context + ARCH_SIGNAL_MARK_OFFSET, &mark))
		search->words.start = ((context + ARCH_SIGNAL_MARK_OFFSET) | (WALK_PAGE_SIZE - 1)) +
				      1 - (ARCH_SIGNAL_MARK_OFFSET & -ARCH_SIGNAL_ALIGN);
	else if (mark == ARCH_SIGNAL_MARK && !send_mended_context(work, context))
		search->stopped = true;
	return search->stopped != 0;
}

/*
 * Call this after the snapshot's pages are sent. Returns false if the ring has refused one. It is
 * inlined, since what it calls takes the rest of the verifier's eight frames.
 */
static __always_inline bool send_mended_contexts(struct scratch *work)
{
	struct vma_search *search = vma_search_of(work);

	if (!arch_has_probes(bpf_get_current_task_btf()))
		return true;
	search->stopped = false;
	/* The stack, and the signal stack. */
	for (int i = 0; i < 2; i++) {
		search->words = work->snapshot.ranges[i];
		search->words.start &= -ARCH_SIGNAL_ALIGN;
		bpf_loop(VMAS_MAX_WORDS, find_signal_context, &work, 0);
	}
	return !search->stopped;
}
