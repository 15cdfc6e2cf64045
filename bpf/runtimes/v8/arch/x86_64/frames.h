/* What V8's code generators do on x86-64. See src/builtins/x64/builtins-x64.cc in V8. */
#pragma once

#include "bpf/runtimes/v8/heap.h"

#define V8_CODE_ALIGNMENT 64
#define V8_EXIT_CODE_SIZE 4 /* of a call of the deoptimiser */

/* Where the interpreter keeps its position. It stores the offset in its frame only for a call. */
#define V8_REG_BYTECODE X86_R12
#define V8_REG_OFFSET X86_R9

#define V8_SAVES_ABOVE_RECORD false
#define V8_ENTRY_SAVED_SIZE 0

/* How many words can be on top of the return address, in code that has no frame. */
#define V8_FRAMELESS_WORDS 8

#define V8_HAS_LINK false
#define V8_REG_LINK ARCH_REG_COUNT

/* What a builtin pushes when it builds a frame for Liftoff, the last being its return address. */
#define V8_FRAME_SETUP_SIZE (4ULL * V8_WORD)

#define V8_CALL 0xe8
#define V8_CALL_SIZE 5

/*
 * Liftoff's code starts by passing its number in r12 to that builtin. Takes the first word of some
 * code, and gives the offset past that call, or else 0.
 */
static __always_inline __u64 v8_frame_setup_end(__u64 first)
{
	/* xor %r12d,%r12d has two encodings, which differ in one bit. */
	if (((__u32)first | 0x200) == (V8_CALL * 1U << 24 | 0xe43345))
		return 3 + V8_CALL_SIZE;
	if ((__u16)first == 0xbc41 && (__u8)(first >> 48) == V8_CALL) /* mov $N,%r12d */
		return 6 + V8_CALL_SIZE;
	return 0;
}

static __always_inline bool v8_follows_frame_setup(__u64 pc)
{
	__u64 at = pc % V8_CODE_ALIGNMENT;

	return at && at == v8_frame_setup_end(read_user_word(pc - at));
}

/* Slots are pushed one by one. */
static __always_inline __u64 v8_unwritten_size(__u64 pc __attribute__((unused)))
{
	return 0;
}

static __always_inline enum v8_link v8_link_at(__u64 pc __attribute__((unused)))
{
	return V8_LINK_STALE;
}
