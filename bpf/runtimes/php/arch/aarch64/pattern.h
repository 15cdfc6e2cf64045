/* The code of a pattern keeps a frame record, so only its edges need more than a guess by that. */
#pragma once

#include "bpf/runtimes/interpreter/arch/aarch64/edge.h"
#include "bpf/runtimes/php/layout.h"

#define php_end_doubt(walk, part) ((void)0)

/* Returns whether it has left the frame. */
WALK_INLINE bool php_leave_pattern(struct walk *walk, struct capture_part *part)
{
	return interpreter_leave_edge(walk, php_words_of(part)->matcher, PHP_MATCHER_SIZE);
}
