/*
 * The collector's state, and how it finds the current thread's PyThreadState, whether or not the
 * thread holds the GIL. CPython keeps it under a pthread key, and from 3.15 in a thread-local
 * variable. Where that can't be read, the interpreters' lists are searched. See Python/pystate.c.
 */
#pragma once

#include "bpf/runtimes/interpreter/groups.h"
#include "bpf/runtimes/interpreter/pthread.h"
#include "bpf/runtimes/interpreter/tls.h"
#include "bpf/runtimes/python/layout.h"

#define PYTHON_MAX_CHAINS 4

/* What is left to read of the frames of one PyThreadState. */
struct python_chain {
	__u64 thread;
	__u64 frame;  /* the next one */
	__u64 cframe; /* 3.11 and 3.12: the one that was read last */
	__u64 outer_cframe;
	__u64 cframe_frame; /* within a group, that of the next: where this one ends */
	__u64 position;	    /* see chains.h */
};

struct python_work {
	struct interpreter_work shared;
	__u64 self; /* the thread's pthread_t */
	struct {
		__u64 next, main;
	} interpreters;
	__u64 key, key_owner; /* left from an earlier call: see python_try_last_key() */
	__u64 thread;
	struct python_chain chain;
	__u32 chain_count; /* 0 with one interpreter */
	__u32 is_unsure;   /* whether chains may be missing, or in the wrong order */

	/* The frame that was read last, and its code object. */
	__u64 instruction;
	__u64 copy_index;
	__u64 code;
	__u64 copies;

	__u64 code_type;			       /* its address in the process */
	__u8 copy[PYTHON_STRUCT_SIZE + sizeof(__u64)]; /* of the thread's state, or a _PyCFrame */

	/* For chains.h. */
	__u64 stack_low, stack_high;
	__u64 keyed; /* the state under the key, or 0 */
	__u64 last_thread, last_position;
	__u64 cursor; /* the frame that locating has reached */
	__u64 searched, thread_seen, locate_steps;
	__u64 chain_index;
	struct python_chain chains[PYTHON_MAX_CHAINS];
};

INTERPRETER_LOOP(python);
_Static_assert(PYTHON_STRUCT_SIZE <= INTERPRETER_STRUCT_SIZE, "every field is in reach");

#define PYTHON_MAX_THREADS 4096

#define PYTHON_CFRAME_SIZE 24

static __always_inline __u64 python_runtime(const struct python_loop *loop)
{
	return loop->attachment->bias + loop->info->runtime;
}

/* Goes through all states, from a `thread` of 0. That is 0 again between two interpreters. */
static __always_inline bool python_next_thread(struct python_work *work,
					       const struct python_layout *layout)
{
	__u64 interpreter = work->interpreters.next;

	if (work->thread) {
		work->thread = read_user_word(work->thread + layout->thread_next);
		return true;
	}
	if (!interpreter)
		return false;
	work->thread = read_user_word(interpreter + layout->interpreter_threads);
	work->interpreters.next = read_user_word(interpreter + layout->interpreter_next);
	return true;
}

LOOP_CALLBACK(python_search_step, const struct python_loop *loop)
{
	const struct python_layout *layout = &loop->info->layout;
	struct python_work *work = loop->work;

	return (work->thread && read_user_word(work->thread + layout->thread_id) == work->self) ||
	       !python_next_thread(work, layout);
}

/* Leaves a `copy` of the state. */
static __always_inline bool python_is_own_thread(struct python_work *work,
						 const struct python_layout *layout)
{
	return read_user(work->copy, PYTHON_STRUCT_SIZE, work->thread) &&
	       INTERPRETER_FIELD(__u64, work->copy, layout->thread_id) == work->self;
}

/* Stands for a CPython in a process and its forks, or is 0 until that is published. */
static __always_inline __u64 python_key_owner(const struct python_loop *loop)
{
	return loop->collection->cache_key * (python_runtime(loop) | 1);
}

/* Saves reading which key it is. Sets `thread` and `copy` if it returns true. */
static __always_inline bool python_try_last_key(struct python_work *work,
						const struct python_loop *loop)
{
	if (!work->key_owner || work->key_owner != python_key_owner(loop))
		return false;
	work->thread = read_user_word(work->self + GLIBC_KEY_VALUE(work->key));
	return work->thread && python_is_own_thread(work, &loop->info->layout);
}

/*
 * Sets `thread`, to 0 if Python doesn't know this one. Returns whether the key is in reach, or the
 * thread-local variable that has taken its place.
 */
static __always_inline bool python_read_key(struct python_work *work,
					    const struct python_loop *loop)
{
	__u64 tss, key;

	if (loop->info->has_variable) {
		work->thread = interpreter_read_tls(&loop->info->variable, loop->attachment->bias,
						    loop->info->uses_glibc);
		return true;
	}
	/* A Py_tss_t: an int that says whether it is initialized, and the key. */
	tss = read_user_word(python_runtime(loop) + loop->info->layout.runtime_thread_key);
	key = tss >> 32;
	if (!loop->info->uses_glibc || (__u32)tss != 1 || key >= GLIBC_FIRST_KEYS)
		return false;
	work->thread = read_user_word(work->self + GLIBC_KEY_VALUE(key));
	work->key = key;
	work->key_owner = python_key_owner(loop);
	return true;
}

/* Sets `thread` and `copy`, and returns whether there is one. */
static __always_inline bool python_find_thread(struct python_loop *loop)
{
	const struct python_layout *layout = &loop->info->layout;
	struct python_work *work = loop->work;

	if (python_try_last_key(work, loop))
		return true;
	if (python_read_key(work, loop) && (!work->thread || python_is_own_thread(work, layout)))
		return work->thread;
	work->thread = 0;
	bpf_loop(PYTHON_MAX_THREADS, python_search_step, loop, 0);
	return python_is_own_thread(work, layout);
}

static __always_inline void python_read_cframe(struct python_work *work,
					       const struct python_layout *layout, __u64 address)
{
	read_user(work->copy, PYTHON_CFRAME_SIZE, address);
	work->chain.cframe = address;
	work->chain.cframe_frame = INTERPRETER_FIELD(__u64, work->copy, layout->cframe_frame);
	work->chain.outer_cframe = INTERPRETER_FIELD(__u64, work->copy, layout->cframe_previous);
}

/* Sets `chain` from `thread` and its `copy`. */
static __always_inline void python_open_chain(struct python_work *work,
					      const struct python_layout *layout)
{
	work->chain.thread = work->thread;
	work->chain.frame = INTERPRETER_FIELD(__u64, work->copy, layout->thread_frame);
	if (layout->minor == 11 || layout->minor == 12) {
		python_read_cframe(work, layout, work->chain.frame);
		work->chain.frame = work->chain.cframe_frame;
	}
}
