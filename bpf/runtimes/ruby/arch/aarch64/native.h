/*
 * YJIT's code has no CFI. Its entry makes a frame record and pushes three registers, and all the
 * methods that it then runs share that native frame. Around a call they may push all the others.
 * See yjit/src/codegen.rs in Ruby.
 */
#pragma once

#include "bpf/abi/arch/aarch64/rules.h"
#include "bpf/runtimes/interpreter/arch/aarch64/edge.h"
#include "bpf/runtimes/interpreter/native.h"

#define RUBY_JIT_MAX_FRAME 512

#define ruby_unwind_jit_by_link interpreter_unwind_by_link

/* Sets the rule by the frame record. Returns false unless that leads into Ruby's own code. */
WALK_INLINE bool ruby_find_jit_rule(struct walk *walk, __u64 text_start, __u64 text_size)
{
	__u64 address;

	if (walk->fp - walk->sp >= RUBY_JIT_MAX_FRAME ||
	    !walk_read(walk, walk->fp + sizeof(address), &address) ||
	    arch_strip_return(walk, address) - text_start >= text_size)
		return false;
	walk->rule = a64_saved_rule(RULE_FP, 16, -8, true);
	return true;
}

#define RUBY_FIBER_ENTRY_SIZE 2048

/*
 * Later versions start a fiber by returning into its first function. That leaves the function its
 * own start for a return address, in a record that has no frame pointer. See
 * coroutine/arm64/Context.h in Ruby. Makes such a frame the outermost, and returns whether it did.
 */
WALK_INLINE bool ruby_end_at_fiber_entry(struct walk *walk)
{
	__u64 end = interpreter_frame_end(walk), address, fp;

	if (!end || walk->rule.kind == RULE_RA_REG || !arch_saves_fp(walk->rule) ||
	    !walk_read(walk, arch_fp_slot(walk->rule, end, walk->fp), &fp) || fp ||
	    !interpreter_peek_return(walk, end, &address) ||
	    walk->pc - address >= RUBY_FIBER_ENTRY_SIZE)
		return false;
	walk->rule.kind = RULE_END;
	return true;
}
