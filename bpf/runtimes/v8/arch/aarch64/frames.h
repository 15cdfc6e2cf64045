/* What V8's code generators do on arm64. See src/builtins/arm64/builtins-arm64.cc in V8. */
#pragma once

#include "bpf/runtimes/v8/heap.h"

#define V8_CODE_ALIGNMENT 32
#define V8_EXIT_CODE_SIZE 4 /* of a call of the deoptimiser */

/* Where the interpreter keeps its position. It stores the offset in its frame only for a call. */
#define V8_REG_BYTECODE 20
#define V8_REG_OFFSET 19

/* Code that C++ calls saves registers above its frame record: JSEntry x19 to x28 and d8 to d15. */
#define V8_SAVES_ABOVE_RECORD true
#define V8_ENTRY_SAVED_SIZE 144

/* Code that has no frame pushes the link register around a call, with one more word. */
#define V8_FRAMELESS_WORDS 2

#define V8_HAS_LINK true
#define V8_REG_LINK A64_LR

/* Liftoff's code builds its own frames, in the versions that are supported here. */
#define V8_FRAME_SETUP_SIZE 0

static __always_inline bool v8_follows_frame_setup(__u64 pc __attribute__((unused)))
{
	return false;
}

#define V8_MAX_LOOK_AHEAD 16

#define V8_STORE_FUNCTION 0xa9016fe1 /* stp x1, x27, [sp, #16] */
#define V8_DROP_SLOTS 0x910003bf     /* mov sp, x29 */
#define V8_RET 0xd65f03c0

/* A prologue makes room for the function and the context one instruction before it stores them. */
static __always_inline __u64 v8_unwritten_size(__u64 pc)
{
	return walk_code_bytes(pc) == V8_STORE_FUNCTION ? 32 : 0;
}

/* `add x29, sp, #N` */
static __always_inline bool v8_sets_fp(__u32 code)
{
	return (code & 0xffc003ff) == 0x910003fd;
}

/* `bl`, `blr`, and `ldp` or `ldr` into x30. */
static __always_inline bool v8_writes_link(__u32 code)
{
	return (code & 0xfc000000) == 0x94000000 || (code & 0xfffffc1f) == 0xd63f0000 ||
	       (code & 0xfe407c00) == 0xa8407800 || (code & 0xfe40001f) == 0xa840001e ||
	       (code & 0xfec0001f) == 0xf840001e;
}

/* `stp xzr, x30, [sp, #-16]!`, or the other way round. */
static __always_inline bool v8_pushes_link(__u32 code)
{
	return code == 0xa9bf7bff || code == 0xa9bf7ffe;
}

/* `br` and `brk`, after which anything may follow. */
static __always_inline bool v8_ends_path(__u32 code)
{
	return !code || (code & 0xfffffc1f) == 0xd61f0000 || (code & 0xffe0001f) == 0xd4200000;
}

/* In instructions. Both ways of a branch have the same frame, and the way out tends to be ahead. */
static __always_inline __s64 v8_distance_to_next(__u32 code)
{
	__s64 distance = 0;

	if ((code & 0xfc000000) == 0x14000000) /* b */
		return (__s32)(code << 6) >> 6;
	if ((code & 0xff000000) == 0x54000000 || (code & 0x7e000000) == 0x34000000)
		distance = (__s32)(code << 8) >> 13; /* b.cond, cbz and cbnz */
	else if ((code & 0x7e000000) == 0x36000000)
		distance = (__s32)(code << 13) >> 18; /* tbz and tbnz */
	return distance > 0 ? distance : 1;
}

/* Looks ahead for what the code does next with the link register, or with its frame. */
GLOBAL_SUBPROG int v8_link_at(__u64 pc)
{
#pragma clang loop unroll(disable)
	for (int i = 0; i < V8_MAX_LOOK_AHEAD; i++) {
		__u32 code = walk_code_bytes(pc);

		if (code == V8_RET || v8_sets_fp(code))
			return V8_LINK_LIVE;
		if (code == V8_DROP_SLOTS || v8_writes_link(code))
			return V8_LINK_STALE;
		if (v8_pushes_link(code) || v8_ends_path(code))
			break;
		pc += v8_distance_to_next(code) * sizeof(code);
	}
	return V8_LINK_UNCERTAIN;
}
