/* The worker refuses every emulator for arm64, so none of this is reached. */
#pragma once

#include "bpf/runtimes/beam/work.h"

#define BEAM_REGISTERS_BASE 19

static __always_inline void beam_analyse_code(struct collection *collection __attribute__((unused)),
					      struct beam_work *work)
{
	work->has_failed = true;
}
