/*
 * YJIT's code has no CFI and, unless it is asked to, no frame pointer. Its entry pushes three
 * registers, and all the methods that it then runs share that native frame. Some instructions push
 * two words more, and the stubs that call the compiler six. See yjit/src/codegen.rs in Ruby.
 */
#pragma once

#include "bpf/unwind/walk.h"

#define RUBY_JIT_SAVED 24
#define RUBY_JIT_MAX_FRAME 112

/* Whether `call`, with a register or a 32-bit operand, ends here. Without the code it may. */
WALK_INLINE bool ruby_follows_call(__u64 address)
{
	__u32 last = walk_code_bytes(address - 4), first = walk_code_bytes(address - 6);

	return !(last | first) || (last >> 16 & 0xf8ff) == 0xd0ff || (first >> 8 & 0xff) == 0xe8 ||
	       (first & 0xffff) == 0x15ff;
}

/* The search below finds the caller at the edges too. */
#define ruby_unwind_jit_by_link(walk, text_start, text_size) false

/* Sets the rule by the nearest return address into Ruby's own code. Returns false for none. */
WALK_INLINE bool ruby_find_jit_rule(struct walk *walk, __u64 text_start, __u64 text_size)
{
	__u64 first;

	/* Calls are made with the stack aligned to 16 bytes, so it is in every other word. */
	first = (walk->sp + (walk->context == WALK_CONTEXT_NONE ? RUBY_JIT_SAVED : 0)) | 8;

	for (__u64 offset = 0; offset < RUBY_JIT_MAX_FRAME - RUBY_JIT_SAVED; offset += 16) {
		__u64 slot = first + offset, address;

		if (!walk_read(walk, slot, &address))
			return false;
		/* A frame pointer into the frame shows other code's record, which is nearer. */
		if (walk->fp >= walk->sp && walk->fp < slot - 8)
			return false;
		if (address - text_start >= text_size || !ruby_follows_call(address))
			continue;
		walk->rule = (struct unwind_rule){
			.kind = RULE_SP,
			.cfa_offset = slot + 8 - walk->sp,
			.fp_offset = walk->fp == slot - 8 ? RULE_FP_AT_FP : RULE_FP_UNCHANGED};
		return true;
	}
	return false;
}

/* A fiber's first function has 0 for a return address, which ends a walk as it is. */
#define ruby_end_at_fiber_entry(walk) false
