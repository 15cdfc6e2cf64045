/* Puts each group of Python frames before the native frame of its call of the eval function. */
#pragma once

#include "bpf/runtimes/interpreter/step.h"
#include "bpf/runtimes/python/layout.h"

/*
 * Whether the current frame holds the next group's entry frame. A group that was cut short has no
 * address, and takes the first frame that is offered.
 */
WALK_INLINE bool python_group_is_due(const struct walk *walk, const struct capture_part *part,
				     const struct walk_frame *marker)
{
	if (!marker)
		return interpreter_is_cut(part, marker);
	return !marker->ip || (marker->ip >= walk->sp && marker->ip < interpreter_frame_end(walk));
}

/* The eval function's prologue and epilogue call only small functions, which call no others. */
WALK_INLINE bool python_may_lack_group(const struct walk *walk)
{
	return walk->context != WALK_CONTEXT_NONE || walk->sp == walk->leaf_cfa;
}

WALK_INLINE bool python_step(struct walk *walk, struct capture *capture, struct capture_part *part,
			     __u32 role)
{
	bool handled;

	if (!part)
		return interpreter_step(walk, capture, part);
	if (role == PYTHON_ROLE_EVAL) {
		if (!part->state && !python_may_lack_group(walk))
			part->state = INTERPRETER_PAST_FIRST_CALL;
	} else if (part->words[PYTHON_WORD_HAS_THREAD]) {
		/* A thread that Python does not know may well run other code of its file. */
		interpreter_check_collected(walk, part);
	}
	handled = (role == PYTHON_ROLE_EVAL || (part->state & INTERPRETER_IN_GROUP) ||
		   python_group_is_due(walk, part, capture_peek(capture, part))) &&
		  interpreter_step(walk, capture, part);
	walk_set_missing_frames(walk, RUNTIME_NUMBER_python, part->next_frame < part->frame_limit);
	return handled;
}
