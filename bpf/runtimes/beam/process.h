/* Finds the Erlang process that the current thread runs. See erl_process.h. */
#pragma once

#include "bpf/runtimes/beam/work.h"
#include "bpf/runtimes/interpreter/pthread.h"

/* How many words after a process's stack pointer are searched for its heap. */
#define BEAM_PROCESS_WORDS 24

/* This much of a process has its scheduler. */
#define BEAM_PROCESS_SIZE 768

#define BEAM_PID_MASK 0xf
#define BEAM_TAG_PID 3

/* How many words at the top of the thread's stack may hold the process. */
#define BEAM_SAVED_WORDS 256

/* Takes a word of the thread's stack for the process, if that is one and names this scheduler. */
LOOP_CALLBACK(beam_try_process, const struct beam_loop *loop)
{
	struct beam_work *work = loop->work;
	__u64 process = beam_word(work, work->registers - (index + 1ULL) * sizeof(__u64));
	__u64 *words = loop->memory->code;

	if (process < WALK_PAGE_SIZE || process % sizeof(__u64) ||
	    !read_user(words, BEAM_PROCESS_SIZE, process) ||
	    (words[0] & BEAM_PID_MASK) != BEAM_TAG_PID)
		return false;
#pragma clang loop unroll(disable)
	for (__u64 i = 0; i < BEAM_PROCESS_SIZE / sizeof(__u64); i++) {
		if (words[i] == work->scheduler) {
			work->process = process;
			return true;
		}
	}
	return false;
}

/*
 * Sets `registers` and `process`, which are 0 in a thread that is no scheduler.
 *
 * While db_prog_match() runs a match specification, the scheduler has a stand-in without a stack.
 * The true process is in a register that the calls from generated code have saved.
 */
static __always_inline void beam_find_process(struct collection *collection, struct beam_work *work,
					      const struct attachment *attachment)
{
	const struct beam_info *info = (const struct beam_info *)attachment->info.data;
	__u64 thread = tag_mix(work->image, arch_pthread_self());
	struct beam_loop loop = {work, beam_memory_of(collection)};

	work->process = 0;
	/* A scheduler's thread never ends. */
	if (!memo_get(collection->cache_key, thread, &work->scheduler, &work->registers)) {
		__u64 key =
			beam_number(work, attachment->bias + info->scheduler_key, sizeof(__u32));

		work->has_failed |= key >= GLIBC_FIRST_KEYS;
		work->scheduler = beam_word(work, arch_pthread_self() + GLIBC_KEY_VALUE(key));
		work->registers = work->scheduler ? beam_word(work, work->scheduler) : 0;
		if (!work->registers || work->has_failed)
			return;
		memo_put(thread, work->scheduler, work->registers);
	}
	work->process = beam_word(work, work->scheduler + info->scheduler_process);
	if (work->process && !beam_word(work, work->process + info->process_stack))
		bpf_loop(BEAM_SAVED_WORDS, beam_try_process, &loop, 0);
}

/*
 * Sets `heap` and `heap_end`, where the stack ends too, and `bottom`, or else all to 0.
 *
 * No exported function reads the heap's bounds. They are known by the heap's size, which comes two
 * words later. That does not hold during a collection, so their place is remembered.
 */
static __always_inline void beam_find_heap(struct collection *collection, struct beam_work *work,
					   const struct beam_info *info)
{
	__u64 *words = beam_memory_of(collection)->code;
	__u64 at, bottom;

	work->cursor = work->heap = work->heap_end = work->bottom = 0;
	if (!read_user(words, BEAM_PROCESS_WORDS * sizeof(__u64),
		       work->process + info->process_stack))
		return;
	work->cursor = words[0];
	if (!memo_get(collection->cache_key, work->image, &at, &bottom)) {
#pragma clang loop unroll(disable)
		for (at = 1; at + 3 < BEAM_PROCESS_WORDS; at++) {
			__u64 size = words[at + 1] - words[at];

			if (size == words[at + 3] * sizeof(__u64) && words[0] - words[at] < size)
				break;
		}
		if (at + 3 >= BEAM_PROCESS_WORDS)
			return;
		bottom = read_user_word(words[at + 1] - sizeof(__u64));
		if (bottom)
			memo_put(work->image, at, bottom);
	}
	words += at_most(at, BEAM_PROCESS_WORDS);
	work->heap = words[0];
	work->heap_end = words[1];
	work->bottom = bottom;
}
