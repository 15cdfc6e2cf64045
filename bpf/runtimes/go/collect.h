/* Reads where a Go thread's stacks are (see layout.h), and its goroutine's labels. */
#pragma once

#include "bpf/tracer/thread.h"
#include "bpf/runtimes/go/labels.h"
#include "bpf/runtimes/go/layout.h"
#include ARCH_FILE(current.h)

/*
 * Records the bounds of both stacks for a snapshot. If the C library allocated g0's stack, its
 * frames go on above the end that Go knows, so the snapshot finds the end by itself.
 */
static __always_inline void go_add_system_stack(struct collection *collection,
						const struct go_info *info, __u64 m, bool from_libc)
{
	struct go_thread *thread = (struct go_thread *)collect_part(collection)->words;
	struct go_g *g0 = (struct go_g *)collection->memory;
	struct capture *capture = &collection->capture;
	__u64 sp;

	read_user(g0, sizeof(*g0), read_user_word(m + info->m_g0));
	thread->system_sp = g0->saved_sp;
	if (go_on_goroutine(thread, collection->sp)) {
		capture->other_sp = g0->saved_sp;
		return;
	}
	capture->stack_end = from_libc ? 0 : g0->stack_high;
	capture->other_stack_end = thread->stack_high;
	sp = read_user_word(m + info->m_vdso_sp) - GO_ARCH_VDSO_FRAME;
	if (!go_on_goroutine(thread, sp))
		sp = thread->saved_sp;
	if (go_on_goroutine(thread, sp))
		capture->other_sp = sp;
}

/* Returns the address of m.curg, or 0. */
static __always_inline __u64 go_read_thread(struct collection *collection,
					    const struct go_info *info, __u64 bias)
{
	struct go_thread *thread = (struct go_thread *)collect_part(collection)->words;
	__u64 tls = arch_thread_pointer(bpf_get_current_task_btf());
	__u64 slot = tls + (info->tls_offset_slot ? read_user_word(bias + info->tls_offset_slot)
						  : (__u64)info->tls_offset);
	__u64 current = go_arch_current_g(info, slot, collection->pc - bias), m, goroutine;
	struct go_g *g = (struct go_g *)collection->memory;
	bool from_libc;

	thread->call_c_slot = info->call_c_slot;
	if (!current || !read_user(g, sizeof(*g), current) || !g->m)
		return 0;
	m = g->m;
	from_libc = go_arch_from_libc(info, tls, m);
	goroutine = read_user_word(m + info->m_curg);
	if (goroutine && (goroutine == current || read_user(g, sizeof(*g), goroutine))) {
		thread->stack_low = g->stack_low;
		thread->stack_high = g->stack_high;
		thread->saved_sp = g->saved_sp;
		thread->saved_pc = g->saved_pc;
		thread->saved_link = ELEMENT(g->saved_rest, info->g_saved_link);
	}
	collection->capture.stack_end = thread->stack_high;
	/* Without C there is no way from a goroutine's stack to g0's. */
	if (from_libc || !go_on_goroutine(thread, collection->sp))
		go_add_system_stack(collection, info, m, from_libc);
	return goroutine;
}

GLOBAL_SUBPROG int go_collect(struct collection *collection, const struct attachment *attachment)
{
	const struct go_info *info;
	__u64 goroutine, labels;

	if (!collection || !attachment)
		return 0;
	info = (const struct go_info *)attachment->info.data;
	goroutine = go_read_thread(collection, info, attachment->bias);
	labels = goroutine && collection->wants_labels ? read_user_word(goroutine + info->g_labels)
						       : 0;
	if (labels && info->labels_form == GO_LABELS_UNKNOWN)
		collection->capture.labels_cut = true;
	else if (labels)
		go_collect_labels(collection, labels, info->labels_form == GO_LABELS_IN_MAP);
	return 0;
}
