/* Puts each group of Python frames before the native frame of its call of the eval function. */
#pragma once

#include "bpf/runtimes/interpreter/step.h"

WALK_INLINE bool python_step(struct walk *walk, struct capture *capture, struct capture_part *part,
			     __u32 role __attribute__((unused)))
{
	return interpreter_step(walk, capture, part);
}
