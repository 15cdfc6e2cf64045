/*
 * Walks the stack of an Erlang process, and then goes on with the function of the scheduler's
 * thread. The first step finds the process, and each later one the next word that may be a return
 * address. As in gather_stacktrace() of beam_common.c, repeats of a return address count once.
 */
#pragma once

#include "bpf/runtimes/beam/names.h"
#include "bpf/runtimes/beam/process.h"
#include "bpf/runtimes/beam/sites.h"
#include "bpf/runtimes/core/steps.h"

/* In bytes: how much of a process's stack is searched. */
#define BEAM_MAX_STACK (256 << 10)
#define BEAM_WORDS_PER_ROUND 8
#define BEAM_ROUND_SIZE (BEAM_WORDS_PER_ROUND * sizeof(__u64))

/* Helpers in generated code push a few words, and their return addresses can have any tag. */
#define BEAM_HELPER_BYTES 48

/* A scheduler's registers are larger than this, and the thread's function is just above them. */
#define BEAM_MIN_REGISTERS 16576
#define BEAM_ROOT_SEARCH 2048

/* Generated code keeps a pointer this far into them. */
#define BEAM_MAX_BASE 256

/* With +JPperf a frame also has a saved frame pointer, which points further up the stack. */
static __always_inline bool beam_may_return_to(const struct beam_work *work, __u64 word)
{
	if (work->seeks_root)
		return word == work->roots[0] || word == work->roots[1] || word == work->roots[2];
	if ((word & BEAM_TAG_MASK) && work->cursor - work->start > work->any_tag)
		return false;
	return word != work->previous && word >= WALK_PAGE_SIZE &&
	       word - work->cursor > work->end - work->cursor;
}

/* Sets `found` and leaves the cursor after it. If a read fails, the cursor stays before `end`. */
LOOP_CALLBACK_ON(beam_search_stack, struct scratch *scratch)
{
	struct beam_work *work = beam_work_of(scratch);
	__u64 word;

#pragma clang loop unroll(disable)
	for (int i = 0; work && i < BEAM_WORDS_PER_ROUND; i++) {
		if (work->cursor >= work->end || !walk_read(&scratch->walk, work->cursor, &word))
			return true;
		work->cursor += sizeof(word);
		if (beam_may_return_to(work, word)) {
			work->found = word;
			return true;
		}
	}
	return false;
}

/* Makes the thread's function the current frame. */
static __always_inline void beam_leave(struct walk *walk, const struct beam_work *work,
				       const struct beam_info *info)
{
	__u64 kind = work->found == work->roots[0] ? 0 : work->found == work->roots[1] ? 1 : 2;

	if (work->dirty.ip)
		walk_push(walk, work->dirty.ip, work->dirty.module, work->dirty.flags);
	walk->fp = work->cursor + ELEMENT(info->roots, kind).fp_offset;
	walk_advance(walk, work->found, work->cursor, FRAME_RETURN);
}

static __always_inline void beam_seek_root(struct beam_work *work)
{
	work->seeks_root = true;
	work->start = work->cursor = work->root_search;
	work->end = work->cursor + BEAM_ROOT_SEARCH;
}

/* For a search of the process's stack that has found nothing more. */
static __always_inline void beam_end_stack(struct walk *walk, struct beam_work *work)
{
	bool has_known_end = work->end == work->heap_end;

	if (!has_known_end || work->cursor < work->end) {
		if (has_known_end && work->cursor - work->start >= BEAM_MAX_STACK - BEAM_ROUND_SIZE)
			walk->end = STACKD_END_MAX_DEPTH;
		walk_mark_incomplete(walk, UNREADABLE_beam_stack);
	}
	beam_seek_root(work);
}

/* Returns whether there is an address to look up. */
static __always_inline bool beam_advance(struct scratch *scratch, struct capture_part *part,
					 struct beam_work *work, const struct beam_info *info)
{
	struct walk *walk = &scratch->walk;
	__u64 left = work->start + BEAM_MAX_STACK - work->cursor;

	work->found = 0;
	if (left <= BEAM_MAX_STACK)
		bpf_loop(left / BEAM_ROUND_SIZE, beam_search_stack, &scratch, 0);
	if (work->seeks_root && work->found) {
		beam_leave(walk, work, info);
		part->state = 0;
	} else if (work->seeks_root) {
		walk->end = UNREADABLE_beam_root;
	} else if (!work->found) {
		beam_end_stack(walk, work);
	} else if (work->found == work->bottom) {
		beam_seek_root(work);
	} else {
		work->address = work->found - 1;
		work->wants = BEAM_FROM_STACK | (work->any_tag ? BEAM_INNERMOST : 0);
		return true;
	}
	return false;
}

/* Whether the frame is in the emulator's own generated code, and not in that of a library. */
static __always_inline bool beam_is_own_code(struct walk *walk, const struct beam_work *work)
{
	__u64 base;

	if (!work->registers)
		return false;
	if (work->registers - walk->sp <= (walk->context ? BEAM_HELPER_BYTES : 0))
		return true;
	return walk->context && walk_register(walk, BEAM_REGISTERS_BASE, &base) &&
	       base - work->registers <= BEAM_MAX_BASE;
}

/* Finds the process, and sets the first address to look up. Returns whether to go on. */
GLOBAL_SUBPROG int beam_begin(struct scratch *scratch, struct collection *collection,
			      const struct attachment *attachment)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	struct walk *walk = walk_of(scratch);
	const struct beam_info *info;
	struct beam_work *work;

	if (!scratch || !collection || !attachment)
		return false;
	info = (const struct beam_info *)attachment->info.data;
	work = interpreter_begin(collection, attachment->secret, false);
	if (!work)
		return false;
	work->image =
		tag_mix(tag_mix(task->group_leader->start_time, task->tgid), task->self_exec_id);
	work->code_index = attachment->bias + info->code_index;
	work->ranges = attachment->bias + info->ranges;
	for (int i = 0; i < BEAM_SCHEDULER_KINDS; i++)
		work->roots[i] = attachment->bias + info->roots[i].return_address;
	for (int i = 0; i < BEAM_DIGESTS; i++)
		beam_memory_of(collection)->digests[i].address = 0;
	for (int i = 0; i < BEAM_BLOCKS; i++)
		work->blocks[i].number = BEAM_NO_BLOCK;
	work->has_failed = work->seeks_root = false;
	work->dirty.ip = work->previous = 0;
	beam_find_process(collection, work, attachment);
	if (work->has_failed) {
		walk_mark_incomplete(walk, UNREADABLE_beam_scheduler);
		return false;
	}
	if (work->process)
		beam_find_heap(collection, work, info);
	if ((walk->role & 0xffff) == BEAM_ROLE_DIRTY) {
		work->dirty = (struct walk_frame){walk->pc, walk->module, walk->flags};
		work->root_search = walk->sp;
		work->address =
			work->process ? beam_word(work, work->process + info->process_pc) : 0;
		work->wants = 0;
		return !(walk->limits.mode & WALK_NATIVE);
	}
	work->root_search = work->registers + BEAM_MIN_REGISTERS;
	work->address = walk_code_address(walk);
	work->wants = BEAM_INNERMOST;
	if (work->registers - walk->sp <= BEAM_HELPER_BYTES)
		work->wants |= BEAM_IN_C;
	return beam_is_own_code(walk, work);
}

/*
 * A NIF has no return address, so it is named from the process's current function. The function
 * that calls it sets that, so it is not to be trusted while that one is the leaf.
 */
static __always_inline void beam_find_nif(const struct walk *walk, struct beam_work *work,
					  const struct beam_info *info)
{
	struct beam_site *site = &work->site;
	__u64 mfa;

	if (!work->dirty.ip &&
	    (site->origin != BEAM_ORIGIN_NIF || walk->context || walk->leaf_cfa == walk->sp))
		return;
	mfa = beam_word(work, work->process + info->process_function);
	if (!mfa || (work->dirty.ip && work->address != mfa + sizeof(struct beam_mfa)))
		return;
	site->mfa = mfa;
	site->witness = tag_mix(tag_mix(beam_word(work, mfa),
					beam_word(work, mfa + offsetof(struct beam_mfa, function))),
				beam_word(work, mfa + offsetof(struct beam_mfa, arity)));
}

/*
 * Sets `end`, and returns whether the cursor is on the process's stack. A collection moves the
 * stack, and frees the old heap before it sets the new one. The stack then ends only with `bottom`.
 */
static __always_inline bool beam_bound_stack(struct beam_work *work, bool is_from_process)
{
	work->end = work->heap_end;
	if (work->cursor - work->heap <= work->heap_end - work->heap)
		return work->heap;
	work->end = work->cursor + BEAM_MAX_STACK;
	return is_from_process && work->heap;
}

/* Moves the walk to the process's stack, once the first address has been looked up. */
static __always_inline void beam_enter(struct scratch *scratch, struct capture *capture,
				       struct beam_work *work, const struct beam_info *info)
{
	struct walk *walk = &scratch->walk;
	__u64 origin = work->site.origin;

	if (!work->dirty.ip && !(work->wants & BEAM_IN_C)) {
		work->cursor = walk->sp;
		/* A snapshot needs none of this stack, and must not take the heap for it. */
		capture->stack_end = walk->sp + sizeof(__u64);
		capture->other_sp = work->root_search;
	} else if (origin == BEAM_ORIGIN_FP) {
		work->cursor = walk->fp;
	}
	work->start = work->cursor;
	work->any_tag = work->dirty.ip ? 0 : BEAM_HELPER_BYTES;
	if (!work->process || origin == BEAM_ORIGIN_SCHEDULER) {
		beam_seek_root(work);
	} else if (!beam_bound_stack(work, work->dirty.ip || origin >= BEAM_ORIGIN_PROCESS) ||
		   ((work->wants & BEAM_IN_C) && origin == BEAM_ORIGIN_UNKNOWN)) {
		if (walk->fp == LIVE_ANY_FP && origin == BEAM_ORIGIN_FP)
			walk->end = STACKD_END_RUNTIME_NOT_READY;
		walk_mark_incomplete(walk, UNREADABLE_beam_process);
		beam_seek_root(work);
	} else if (!work->site.header) {
		beam_find_nif(walk, work, info);
	}
	if (!work->seeks_root)
		beam_prefetch_sites(scratch, work);
	walk->fp = 0;
	walk->muted.has_stand_in = true;
	walk_advance(walk, walk->pc, work->cursor, walk->flags);
}

/* Passes the slots of the innermost frame, which its function may not have written yet. */
static __always_inline void beam_pass_unset(struct walk *walk, struct beam_work *work)
{
	__u64 above = work->cursor + work->site.unset, word;

	work->any_tag = 0;
	if (work->site.unset && !work->seeks_root && walk_read(walk, above, &word) &&
	    !(word & BEAM_TAG_MASK))
		work->cursor = above;
}

GLOBAL_SUBPROG int beam_live_step(struct scratch *scratch, struct collection *collection,
				  const struct attachment *attachment)
{
	struct beam_work *work = scratch ? beam_work_of(scratch) : NULL;
	struct walk *walk = walk_of(scratch);
	const struct beam_info *info;
	struct capture_part *part;

	if (!work || !collection || !attachment)
		return false;
	info = (const struct beam_info *)attachment->info.data;
	part = collect_part(collection);
	if (!part->state) {
		if (!beam_begin(scratch, collection, attachment))
			return false;
		part->state = true;
	} else if (!beam_advance(scratch, part, work, info)) {
		return true;
	}
	beam_find_site(scratch, work, beam_memory_of(collection), info);
	barrier();
	if (work->has_failed) {
		walk_mark_incomplete(walk, UNREADABLE_beam_code);
		work->site = (struct beam_site){};
	}
	if (!(work->wants & BEAM_FROM_STACK)) {
		beam_enter(scratch, &collection->capture, work, info);
	} else if (work->site.header) {
		work->previous = work->found;
		walk->sp = work->cursor;
		/* Otherwise the pc stays, so that the walker has no further code to look up. */
		if (walk->limits.mode & WALK_NATIVE) {
			walk->pc = work->found;
			walk->flags = FRAME_RETURN;
		}
	}
	barrier();
	if (!work->site.mfa)
		return true;
	beam_read_location(work, beam_memory_of(collection));
	beam_identify(collection, work, attachment,
		      work->site.witness + (work->site.header ? work->site.mfa : 0));
	walk_push(walk, work->shared.tag, attachment->module,
		  frame_flags(RUNTIME_NUMBER_beam, work->line));
	beam_pass_unset(walk, work);
	return true;
}
