/*
 * Puts each group of Ruby frames before the native frame that holds its marker's address. A frame
 * of YJIT's code is not recorded: the group that it runs takes its place.
 */
#pragma once

#include "bpf/runtimes/interpreter/step.h"
#include "bpf/runtimes/ruby/layout.h"

#include ARCH_FILE(native.h)

/* A bit of the part's `state`: the next call of rb_vm_exec() has had its group. */
#define RUBY_GROUP_IS_DONE 0x100

/* Whether the next group belongs before the current frame. */
WALK_INLINE bool ruby_group_is_due(const struct walk *walk, const struct capture *capture,
				   const struct capture_part *part, __u32 role)
{
	const struct walk_frame *marker = capture_peek(capture, part);

	if (part->state & (INTERPRETER_IN_GROUP | RUBY_GROUP_IS_DONE))
		return false;
	if (!marker)
		return role != RUBY_ROLE_LIBRARY && interpreter_is_cut(part, marker);
	return role == RUBY_ROLE_GENERATED ||
	       (marker->ip >= walk->sp && marker->ip < interpreter_frame_end(walk));
}

/* A fiber's first function has no return address. */
WALK_INLINE bool ruby_is_fiber_start(struct walk *walk)
{
	__u64 end = interpreter_frame_end(walk), address;

	return end && interpreter_peek_return(walk, end, &address) && !address;
}

/* Other libraries generate code too. YJIT's marks a frame before it calls anything. */
WALK_INLINE bool ruby_may_be_jit(const struct walk *walk, const struct capture_part *part)
{
	return part->words[RUBY_WORD_JIT_SIZE] || walk->context != WALK_CONTEXT_NONE;
}

WALK_INLINE bool ruby_step(struct walk *walk, struct capture *capture, struct capture_part *part,
			   __u32 role)
{
	bool has_ended;

	if (!part) {
		if (role != RUBY_ROLE_LIBRARY)
			walk_mark_incomplete(walk, STACKD_END_RUNTIME_NOT_READY);
		return false;
	}
	interpreter_check_collected(walk, part);
	if (role == RUBY_ROLE_GENERATED) {
		__u64 text = part->words[RUBY_WORD_TEXT_START];
		__u64 size = part->words[RUBY_WORD_TEXT_SIZE];

		if (ruby_unwind_jit_by_link(walk, text, size))
			return true;
		if (!ruby_may_be_jit(walk, part) || !ruby_find_jit_rule(walk, text, size))
			return false;
		/* Code that only looks like YJIT's keeps its frame, and its caller is a guess. */
		if (walk->pc - part->words[RUBY_WORD_JIT_START] >=
		    part->words[RUBY_WORD_JIT_SIZE]) {
			walk_push(walk, walk->pc, walk->module, walk->flags);
			if (walk->end == WALK_RUNNING)
				walk_return(walk, interpreter_frame_end(walk),
					    FRAME_RETURN | FRAME_GUESSED);
			return true;
		}
	}
	if (ruby_group_is_due(walk, capture, part, role)) {
		part->state |= INTERPRETER_IN_GROUP;
		part->next_frame++;
	}
	if (part->state & INTERPRETER_IN_GROUP) {
		if (interpreter_step(walk, capture, part))
			return true;
		if (role != RUBY_ROLE_LIBRARY)
			part->state |= RUBY_GROUP_IS_DONE;
	}
	if (role == RUBY_ROLE_GENERATED) {
		walk_return(walk, interpreter_frame_end(walk), FRAME_RETURN);
		return true;
	}
	if (role == RUBY_ROLE_EXEC) {
		/* Only its prologue and epilogue run without a tag. They call only setjmp(). */
		if (!(part->state & RUBY_GROUP_IS_DONE) && walk->context == WALK_CONTEXT_NONE &&
		    walk->pc != part->words[RUBY_WORD_EXEC_RESUME])
			walk_mark_incomplete(walk, UNREADABLE_ruby_exec_call);
		part->state &= ~RUBY_GROUP_IS_DONE;
		return false;
	}
	/* In a switch of fibers the context changes before the stack does. */
	has_ended = ruby_end_at_fiber_entry(walk);
	if (part->next_frame < part->frame_limit && (has_ended || ruby_is_fiber_start(walk)))
		walk_mark_incomplete(walk, UNREADABLE_ruby_fiber_switch);
	return false;
}
