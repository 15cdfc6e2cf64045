/*
 * Puts each group of Ruby frames before the native frame that holds its marker's address. A frame
 * of YJIT's code is not recorded: the group that it runs takes its place.
 */
#pragma once

#include "bpf/runtimes/interpreter/step.h"
#include "layout.h"

#include ARCH_FILE(yjit.h)

/* A bit of the part's `state`: the next call of rb_vm_exec() has had its group. */
#define RUBY_GROUP_IS_DONE 0x100

/* Where the current native frame ends, or 0 for the rare rules, which no frame with a tag has. */
WALK_INLINE __u64 ruby_frame_end(const struct walk *walk)
{
	if (walk->rule.kind == RULE_SP)
		return walk->sp + walk->rule.cfa_offset;
	return walk->rule.kind == RULE_FP ? walk->fp + walk->rule.cfa_offset : 0;
}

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
	       (marker->ip >= walk->sp && marker->ip < ruby_frame_end(walk));
}

/* A fiber's first function has no return address. */
WALK_INLINE bool ruby_is_fiber_start(struct walk *walk)
{
	__u64 end = ruby_frame_end(walk), address;

	return end && walk_read(walk, end + ARCH_RA_OFFSET, &address) && !address;
}

/* Other libraries generate code too. YJIT's marks a frame before it calls anything. */
WALK_INLINE bool ruby_may_be_jit(const struct walk *walk, const struct capture_part *part)
{
	return part->words[RUBY_WORD_JIT_SIZE] || walk->context != WALK_CONTEXT_NONE;
}

/* Code that only looks like YJIT's keeps its frame, and its caller is a guess. */
WALK_INLINE void ruby_guess_jit(struct walk *walk)
{
	walk_push(walk, walk->pc, walk->module, walk->flags);
	if (walk->end == WALK_RUNNING)
		walk_return(walk, ruby_frame_end(walk), FRAME_RETURN | FRAME_GUESSED);
}

WALK_INLINE bool ruby_step(struct walk *walk, struct capture *capture, struct capture_part *part,
			   __u32 role)
{
	if (!part) {
		if (role != RUBY_ROLE_LIBRARY)
			walk_flaw(walk, STACKD_END_RUNTIME_NOT_READY);
		return false;
	}
	if (part->words[INTERPRETER_WORD_END] == STACKD_END_RUNTIME_UNREADABLE)
		walk_flaw(walk, STACKD_END_RUNTIME_UNREADABLE);
	if (role == RUBY_ROLE_GENERATED) {
		if (!ruby_may_be_jit(walk, part) ||
		    !ruby_find_jit_rule((WALK_HOLDER *)walk, part->words[RUBY_WORD_TEXT_START],
					part->words[RUBY_WORD_TEXT_SIZE]))
			return false;
		if (walk->pc - part->words[RUBY_WORD_JIT_START] >=
		    part->words[RUBY_WORD_JIT_SIZE]) {
			ruby_guess_jit(walk);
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
		walk_return(walk, ruby_frame_end(walk), FRAME_RETURN);
		return true;
	}
	if (role == RUBY_ROLE_EXEC) {
		/* Only its prologue and epilogue run without a tag, and those call nothing. */
		if (!(part->state & RUBY_GROUP_IS_DONE) && walk->context == WALK_CONTEXT_NONE)
			walk_flaw(walk, STACKD_END_RUNTIME_UNREADABLE);
		part->state &= ~RUBY_GROUP_IS_DONE;
	} else if (part->next_frame < part->frame_limit && ruby_is_fiber_start(walk)) {
		/* In a switch of fibers the context changes before the stack does. */
		walk_flaw(walk, STACKD_END_RUNTIME_UNREADABLE);
	}
	return false;
}
