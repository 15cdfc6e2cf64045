/* Which of V8's layouts are unwound on arm64. */
#pragma once

#include "bpf/runtimes/v8/layout.h"

/* Only the prologues of V8 10 are known, whose instructions are within their Code object. */
static inline bool v8_can_unwind(const struct v8_layout *layout)
{
	return !layout->stream_code;
}
