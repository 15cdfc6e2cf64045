/*
 * Reads a thread-local variable through the dynamic thread vector (DTV), which has a block for each
 * module. This follows elf/dl-tls.c in glibc.
 */
#pragma once

#include "bpf/runtimes/interpreter/memory.h"
#include "bpf/runtimes/interpreter/layout.h"

/* `slot` has the module's index, and then a distance to add. Gives 0 if there is no block yet. */
static __always_inline __u64 interpreter_read_dtv_block(__u64 vector, __u64 slot, __s64 offset,
							bool glibc)
{
	__u64 module = read_user_word(slot);

	/* glibc's entries have two words, and the length is in the one before the first. */
	if (module > read_user_word(glibc ? vector - 16 : vector))
		return 0;
	return read_user_word(read_user_word(vector + module * (glibc ? 16 : 8)) +
			      read_user_word(slot + sizeof(__u64)) + offset);
}
