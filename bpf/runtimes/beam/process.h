/* Finds the Erlang process that the current thread runs. See erl_process.h. */
#pragma once

#include "bpf/runtimes/beam/work.h"
#include "bpf/runtimes/interpreter/pthread.h"

/* How many words after a process's stack pointer are searched for its heap. */
#define BEAM_PROCESS_WORDS 24

#define BEAM_PID_MASK 0xf
#define BEAM_TAG_PID 3

/* How many words at the top of the thread's stack may hold the process. */
#define BEAM_SAVED_WORDS 256

/* Takes a word of the thread's stack for the process, if that is one and names this scheduler. */
LOOP_CALLBACK_ON(beam_try_process, struct beam_work *work)
{
	__u64 process = read_user_word(work->registers - (index + 1ULL) * sizeof(__u64));
	const __u64 *words;

	if (process < WALK_PAGE_SIZE || process % sizeof(__u64))
		return false;
	words = (const __u64 *)interpreter_view(&work->shared, INTERPRETER_KIND_CODE, process,
						INTERPRETER_MAX_TEXT);
	if (!words || (words[0] & BEAM_PID_MASK) != BEAM_TAG_PID)
		return false;
#pragma clang loop unroll(disable)
	for (__u64 i = 0; i < INTERPRETER_MAX_TEXT / sizeof(__u64); i++) {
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
static __always_inline void beam_find_process(struct beam_work *work,
					      const struct attachment *attachment)
{
	const struct beam_info *info = (const struct beam_info *)attachment->info.data;
	__u64 key = beam_number(work, attachment->bias + info->scheduler_key, sizeof(__u32));

	work->scheduler = beam_word(work, arch_pthread_self() + GLIBC_KEY_VALUE(key));
	work->has_failed |= key >= GLIBC_FIRST_KEYS;
	work->registers = work->process = 0;
	if (!work->scheduler)
		return;
	work->registers = beam_word(work, work->scheduler);
	work->process = beam_word(work, work->scheduler + info->scheduler_process);
	if (work->process && !beam_word(work, work->process + info->process_stack))
		bpf_loop(BEAM_SAVED_WORDS, beam_try_process, &work, 0);
}

/*
 * Sets `heap` and `heap_end`, where the stack ends too, and `bottom`, or else all to 0.
 *
 * No exported function reads the heap's bounds. They are known by the heap's size, which comes two
 * words later. That does not hold during a collection, so their place is remembered.
 */
static __always_inline void beam_find_heap(const struct collection *collection,
					   struct beam_work *work, const struct beam_info *info)
{
	const __u64 *words = (const __u64 *)interpreter_view(&work->shared, INTERPRETER_KIND_CODE,
							     work->process + info->process_stack,
							     BEAM_PROCESS_WORDS * sizeof(__u64));
	__u64 at, bottom;

	work->cursor = work->heap = work->heap_end = work->bottom = 0;
	if (!words)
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
