/* Finds a thread-local variable as its descriptor's function does, but allocates nothing. */
#pragma once

#include "bpf/runtimes/interpreter/blocks.h"
#include "bpf/runtimes/interpreter/pthread.h"

/* The thread pointer has two words, and then the first block, as far on as that is aligned. */
#define INTERPRETER_TLS_HEADER 16
#define INTERPRETER_TLS_MAX_ALIGN 256

/* No program is linked below this. A descriptor has a distance, or else an address. */
#define INTERPRETER_TLS_MAX_DISTANCE (4 << 20)

/*
 * For a thread whose pointer the kernel has not saved yet. It is where glibc's structure ends, and
 * has the vector of blocks, of which the first follows it. Gives the size of the structure, or 0.
 */
GLOBAL_SUBPROG int interpreter_measure_pthread(__u64 self)
{
	for (int size = GLIBC_MIN_PTHREAD_SIZE; size < GLIBC_MAX_PTHREAD_SIZE; size += 16) {
		__u64 first = read_user_word(read_user_word(self + size) + 16);

		if (first - (self + size + INTERPRETER_TLS_HEADER) < INTERPRETER_TLS_MAX_ALIGN)
			return size;
	}
	return 0;
}

static __always_inline __u64 interpreter_thread_pointer(bool glibc)
{
	__u64 pointer = arch_thread_pointer(bpf_get_current_task_btf()), self = arch_pthread_self();
	int size;

	if (!glibc || pointer - self < GLIBC_MAX_PTHREAD_SIZE)
		return pointer;
	size = interpreter_measure_pthread(self);
	return size ? self + size : 0;
}

/* Gives 0 if the thread has not used the variable yet. */
static __always_inline __u64 interpreter_read_tls(const struct interpreter_tls *tls, __u64 bias,
						  bool glibc)
{
	__u64 pointer = interpreter_thread_pointer(glibc);
	__u64 found = tls->offset_slot ? read_user_word(bias + tls->offset_slot) : 0;

	if (found >= INTERPRETER_TLS_MAX_DISTANCE)
		return interpreter_read_dtv_block(
			read_user_word(glibc ? pointer : pointer - sizeof(__u64)), found,
			tls->offset, glibc);
	return read_user_word(pointer + found + tls->offset);
}
