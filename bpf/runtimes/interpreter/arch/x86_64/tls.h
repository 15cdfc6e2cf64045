/* Finds a thread-local variable as __tls_get_addr() does, but allocates nothing. */
#pragma once

#include "bpf/runtimes/interpreter/blocks.h"
#include "bpf/tracer/arch/x86_64/thread.h"

/* In glibc and musl the second word at the thread pointer leads to the vector of blocks. */
#define INTERPRETER_TLS_VECTOR 8

/* Gives 0 if the thread has not used the variable yet. */
static __always_inline __u64 interpreter_read_tls(const struct interpreter_tls *tls, __u64 bias,
						  bool glibc)
{
	__u64 base = arch_thread_pointer(bpf_get_current_task_btf());

	if (tls->module_slot)
		return interpreter_read_dtv_block(read_user_word(base + INTERPRETER_TLS_VECTOR),
						  bias + tls->module_slot, tls->offset, glibc);
	if (tls->offset_slot)
		base += read_user_word(bias + tls->offset_slot);
	return read_user_word(base + tls->offset);
}
