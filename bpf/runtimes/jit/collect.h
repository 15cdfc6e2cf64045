/* Names come from files, so nothing is read from the process. */
#pragma once

#include "bpf/runtimes/jit/rules.h"

static __always_inline void jit_collect(struct collection *collection,
					const struct attachment *attachment)
{
	collect_part(collection)->words[JIT_WORD_GENERATION] = attachment->generation;
}
