/*
 * A thread has a state in each interpreter that it has entered, and each state has its own chain of
 * frames. Nothing links them, and they need not name the thread: uWSGI makes them all in its first
 * thread. So where there are several interpreters, a chain is the thread's if it has a position on
 * the thread's stack, and the groups of all such chains are merged by position.
 *
 *	up to 3.10	nothing points to the stack, so that is searched for all the chain's frames
 *	3.11		the position of a group is its _PyCFrame
 *	from 3.12	it is its entry frame
 */
#pragma once

#include "bpf/runtimes/python/work.h"
#include "bpf/tracer/thread_stacks.h"

/* Positions after all real ones. */
#define PYTHON_NOT_FOUND (~1ULL)
#define PYTHON_NO_FRAMES (~0ULL)

/* For all chains together. Each reads one frame, or searches a stride of the stack. */
#define PYTHON_LOCATE_STEPS 32768
#define PYTHON_STRIDE (PYTHON_STRUCT_SIZE / 2)

/* The eval function and its caller both hold a frame and its state, at most this far apart. */
#define PYTHON_SAVED_NEARBY 512

#define PYTHON_MAX_STACK (1ULL << 32)

static __always_inline bool python_is_on_stack(const struct python_work *work, __u64 address)
{
	return address >= work->stack_low && address < work->stack_high;
}

/*
 * A stack has many stale words, and other threads reuse a frame's address. So this wants all of the
 * chain's frames in order, each near the state. Returns whether to stop.
 */
static __always_inline bool python_search_stack(struct python_work *work,
						const struct python_layout *layout)
{
	__u64 address = work->searched;

	if (address >= work->stack_high)
		return true;
	work->searched += PYTHON_STRIDE;
	read_user(work->copy, PYTHON_STRUCT_SIZE, address);
#pragma clang loop unroll(disable)
	for (__u64 at = 0; at < PYTHON_STRUCT_SIZE; at += sizeof(__u64)) {
		if (LOAD_AT(__u64, work->copy, at) == work->chain.thread)
			work->thread_seen = address;
	}
	if (address - work->thread_seen > PYTHON_SAVED_NEARBY)
		return false;
#pragma clang loop unroll(disable)
	for (__u64 at = 0; at < PYTHON_STRIDE; at += sizeof(__u64)) {
		if (LOAD_AT(__u64, work->copy, at) != work->cursor)
			continue;
		work->cursor = read_user_word(work->cursor + layout->frame_previous);
		if (!work->cursor) {
			work->chain.position = address + at;
			return true;
		}
	}
	return false;
}

static __always_inline bool python_seek_entry(struct python_work *work,
					      const struct python_layout *layout)
{
	if (read_user_number(work->cursor + layout->frame_owner, 1) >= layout->entry_owner) {
		if (python_is_on_stack(work, work->cursor))
			work->chain.position = work->cursor;
		return true;
	}
	work->cursor = read_user_word(work->cursor + layout->frame_previous);
	return !work->cursor;
}

LOOP_CALLBACK(python_locate_step, const struct python_loop *loop)
{
	struct python_work *work = loop->work;

	if (++work->locate_steps > PYTHON_LOCATE_STEPS) {
		work->is_unsure = true;
		return true;
	}
	if (loop->info->layout.minor <= 10)
		return python_search_stack(work, &loop->info->layout);
	return python_seek_entry(work, &loop->info->layout);
}

/* Sets the position of the next group of `chain`. Up to 3.10 it is that of the last. */
GLOBAL_SUBPROG int python_locate_chain(struct python_work *work, const struct python_info *info)
{
	struct python_loop loop = {.work = work, .info = info};

	if (!work || !info)
		return 0;
	if (!work->chain.frame) {
		work->chain.position = PYTHON_NO_FRAMES;
	} else if (info->layout.minor == 11) {
		work->chain.position = work->chain.cframe;
	} else {
		work->chain.position = PYTHON_NOT_FOUND;
		work->cursor = work->chain.frame;
		work->searched = work->stack_low;
		work->thread_seen = 0;
		bpf_loop(PYTHON_LOCATE_STEPS, python_locate_step, &loop, 0);
	}
	return 0;
}

/* Spares the work of locating most chains of other threads. `copy` has the state. */
static __always_inline bool python_may_be_own(const struct python_work *work,
					      const struct python_layout *layout)
{
	if (layout->minor == 11 || layout->minor == 12)
		return python_is_on_stack(
			work, INTERPRETER_FIELD(__u64, work->copy, layout->thread_frame));
	/* From 3.12 the key has the state that the thread has entered last. */
	return layout->minor <= 10 || !work->keyed || work->thread == work->keyed ||
	       INTERPRETER_FIELD(__u64, work->copy, layout->thread_id) == work->self;
}

/* Adds the chain of `thread` to `chains`, if it is the current thread's. */
static __always_inline void python_try_chain(struct python_work *work,
					     const struct python_info *info)
{
	if (!read_user(work->copy, PYTHON_STRUCT_SIZE, work->thread) ||
	    !python_may_be_own(work, &info->layout))
		return;
	python_open_chain(work, &info->layout);
	python_locate_chain(work, info);
	if (!python_is_on_stack(work, work->chain.position))
		return;
	if (work->chain_count < PYTHON_MAX_CHAINS)
		ELEMENT(work->chains, work->chain_count++) = work->chain;
	else
		work->is_unsure = true;
}

LOOP_CALLBACK(python_chains_step, const struct python_loop *loop)
{
	if (loop->work->thread)
		python_try_chain(loop->work, loop->info);
	return !python_next_thread(loop->work, &loop->info->layout);
}

/* Returns whether the thread is on its own stack, and sets the bounds of the part in use. */
static __always_inline bool python_find_stack(const struct python_loop *loop)
{
	struct scratch *call =
		array_at(&scratch, loop->collection->record.header.lane % STACKD_SLOTS_PER_CPU);
	const struct walk_stack *stack;

	if (!call)
		return false;
	walk_find_stacks(&call->walk);
	stack = &call->walk.start.own_stack;
	loop->work->stack_low = loop->collection->sp & ~(sizeof(__u64) - 1);
	loop->work->stack_high = stack->low + stack->size;
	return stack_holds(stack, loop->collection->sp) &&
	       loop->work->stack_high - loop->work->stack_low < PYTHON_MAX_STACK;
}

/* Makes the chain whose next group is the innermost the current one. */
static __always_inline void python_pick_chain(struct python_work *work)
{
	work->chain_index = 0;
	for (__u64 i = 1; i < PYTHON_MAX_CHAINS && i < work->chain_count; i++) {
		if (work->chains[i].position < ELEMENT(work->chains, work->chain_index).position)
			work->chain_index = i;
	}
	work->chain = ELEMENT(work->chains, work->chain_index);
}

/*
 * Up to 3.10 a chain is read whole, so all of the next must lie further up. It doesn't if the
 * thread has entered a state again. And no chain follows that of the key, the thread's first.
 */
static __always_inline void python_check_order(struct python_work *work,
					       const struct python_info *info)
{
	work->stack_low = work->last_position;
	python_locate_chain(work, info);
	if (work->chain.position == PYTHON_NOT_FOUND || work->last_thread == work->keyed)
		work->is_unsure = true;
}

/* Comes before each group, if there are several chains. */
static __always_inline void python_switch_chain(struct python_work *work,
						const struct python_info *info)
{
	work->last_thread = work->chain.thread;
	work->last_position = work->chain.position;
	if (info->layout.minor <= 10 && work->chain.frame)
		return;
	python_locate_chain(work, info);
	ELEMENT(work->chains, work->chain_index) = work->chain;
	python_pick_chain(work);
	if (info->layout.minor <= 10 && work->chain.frame)
		python_check_order(work, info);
}

/* Sets `chain` and `chains`, and returns whether the thread may have frames. */
static __always_inline bool python_find_chains(struct python_loop *loop)
{
	struct python_work *work = loop->work;

	work->chains[0].frame = 0;
	work->keyed = python_read_key(work, loop) ? work->thread : 0;
	work->locate_steps = 0;
	work->thread = 0;
	if (bpf_loop(PYTHON_MAX_THREADS, python_chains_step, loop, 0) == PYTHON_MAX_THREADS)
		work->is_unsure = true;
	python_pick_chain(work);
	return work->chain_count || work->is_unsure;
}

/*
 * Sets `chain`, and returns whether there is one. The list of interpreters is followed by a pointer
 * to the main one, which is its last.
 */
static __always_inline bool python_find_frames(struct python_loop *loop)
{
	struct python_work *work = loop->work;

	work->self = arch_pthread_self();
	work->chain_count = 0;
	work->is_unsure = false;
	read_user(&work->interpreters, sizeof(work->interpreters),
		  python_runtime(loop) + loop->info->layout.runtime_interpreters);
	if (work->interpreters.next != work->interpreters.main) {
		if (python_find_stack(loop))
			return python_find_chains(loop);
		work->is_unsure = true;
	}
	if (!python_find_thread(loop))
		return false;
	python_open_chain(work, &loop->info->layout);
	return true;
}
