/* What V8's code generators do on x86-64. */
#pragma once

#include "bpf/arch.h"

#define V8_CODE_ALIGNMENT 64

/* Where the interpreter keeps its place. It stores the offset in its frame only for a call. */
#define V8_REG_BYTECODE X86_R12
#define V8_REG_OFFSET X86_R9

/* From the frame pointer. */
#define V8_FRAME_CALLER_FP 0
#define V8_FRAME_CALLER_PC 8
#define V8_FRAME_CALLER_SP 16
