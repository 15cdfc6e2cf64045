/*
 * Puts each group of PHP frames before its call of execute_ex(), by counting.
 *
 * A call that frees its last frame's variables has no group, but can run destructors. And PHP links
 * a frame before it makes the call, so a group can have no call. Native code mostly takes a result
 * on its own stack, and always a destructor's. If that address lies between the group's call and
 * the next, the count is right so far. Once the walk finds the count off, it backtracks to the call
 * after the last such group, and gives that no group or two.
 */
#pragma once

#include "bpf/runtimes/php/generated.h"

/* Bits of the part's `state`. */
#define PHP_TAKES_TWO 0x10
#define PHP_RESULT_IS_AHEAD 0x20

/* For a group that has no call. Returns whether the walk has backtracked. */
WALK_INLINE bool php_retry_with_two(struct walk *walk, const struct capture *capture,
				    struct capture_part *part)
{
	if (!(part->state & INTERPRETER_CAN_RETRY) || !interpreter_can_backtrack(capture, part)) {
		walk_mark_incomplete(walk, UNREADABLE_php_group);
		return false;
	}
	interpreter_backtrack(walk, part);
	part->state = INTERPRETER_PAST_FIRST_CALL | PHP_TAKES_TWO;
	return true;
}

/* For a call that is about to take a group. Returns whether the walk has backtracked. */
WALK_INLINE bool php_check_count(struct walk *walk, const struct capture *capture,
				 struct capture_part *part)
{
	const struct walk_frame *marker;
	struct php_words *words;

	words = php_words_of(part);
	marker = capture_peek(capture, part);
	if ((part->state & PHP_RESULT_IS_AHEAD) && !interpreter_is_callers(walk, words->result)) {
		interpreter_save_retry(walk, part);
		if (part->words[INTERPRETER_WORD_END] == STACKD_END_COMPLETE)
			part->state |= INTERPRETER_CAN_RETRY;
	}
	part->state &= ~PHP_RESULT_IS_AHEAD;
	words->result = marker ? marker->ip : 0;
	if (words->result < walk->start.regs[ARCH_REG_SP] ||
	    words->result >= interpreter_frame_end(walk) || (part->state & PHP_TAKES_TWO))
		return false;
	if (part->state)
		return php_retry_with_two(walk, capture, part);
	part->state = INTERPRETER_PAST_FIRST_CALL | PHP_TAKES_TWO;
	return false;
}

WALK_INLINE bool php_enter_eval(struct walk *walk, struct capture *capture,
				struct capture_part *part)
{
	bool is_entering = !(part->state & INTERPRETER_IN_GROUP), handled;
	__u32 marker_index = part->next_frame;

	if (is_entering && php_check_count(walk, capture, part))
		return true;
	handled = interpreter_step(walk, capture, part);
	if (is_entering && part->next_frame > marker_index &&
	    interpreter_is_callers(walk, php_words_of(part)->result))
		part->state |= PHP_RESULT_IS_AHEAD;
	if (handled || !(part->state & PHP_TAKES_TWO))
		return handled;
	part->state &= ~PHP_TAKES_TWO;
	return true;
}

/* Adds the frames that are left: those outside the fiber, or those that have found no call. */
WALK_INLINE bool php_reach_root(struct walk *walk, struct capture *capture,
				struct capture_part *part, __u32 role)
{
	const struct walk_frame *marker = capture_peek(capture, part);

	if (part->state & INTERPRETER_IN_GROUP) {
		interpreter_step(walk, capture, part);
		return true;
	}
	if (marker && marker->ip != INTERPRETER_NO_CALL && part->state &&
	    php_retry_with_two(walk, capture, part))
		return true;
	if (marker) {
		part->state = INTERPRETER_IN_GROUP | INTERPRETER_PAST_FIRST_CALL;
		part->next_frame++;
		return true;
	}
	if (part->words[INTERPRETER_WORD_END] != STACKD_END_COMPLETE)
		walk_mark_incomplete(walk, part->words[INTERPRETER_WORD_END]);
	if (role == PHP_ROLE_FIBER_ROOT)
		walk->end = STACKD_END_COMPLETE;
	return role == PHP_ROLE_FIBER_ROOT;
}

WALK_INLINE bool php_step(struct walk *walk, struct capture *capture, struct capture_part *part,
			  __u32 role)
{
	if (!part)
		return role == PHP_ROLE_EVAL && interpreter_step(walk, capture, part);
	if (role == PHP_ROLE_GENERATED)
		return php_unwind_jit(walk, part);
	/* While PHP starts, its globals may be in a page that can't be read yet. */
	if (role == PHP_ROLE_START && !(part->state & INTERPRETER_PAST_FIRST_CALL))
		return false;
	/* A fiber's first function has only been made to return there: that code calls nothing. */
	if (role != PHP_ROLE_EVAL)
		return (walk->flags & FRAME_RETURN) && php_reach_root(walk, capture, part, role);
	if ((part->state & PHP_FROM_GENERATED) && !php_confirm_eval(walk, part))
		return true;
	php_mark_confirmed(walk, part);
	return php_enter_eval(walk, capture, part);
}
