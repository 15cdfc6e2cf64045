/* The worker refuses every emulator for arm64, so none of this is reached. */
#pragma once

#include "bpf/runtimes/beam/work.h"

#define BEAM_REGISTERS_BASE 19

static __always_inline void beam_analyse_code(struct beam_work *work,
					      struct beam_memory *memory __attribute__((unused)))
{
	work->has_failed = true;
}
