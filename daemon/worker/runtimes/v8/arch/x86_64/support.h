/* Which of V8's layouts are unwound on x86-64. */
#pragma once

#include "bpf/runtimes/v8/layout.h"

static inline bool v8_can_unwind(const struct v8_layout *layout __attribute__((unused)))
{
	return true;
}
