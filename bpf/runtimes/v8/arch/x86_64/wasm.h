/*
 * Where WebAssembly's code has no whole frame on x86-64. See jump-table-assembler.cc and
 * baseline/x64/ in V8's src/wasm/.
 */
#pragma once

#include "bpf/runtimes/v8/slots.h"

#define V8_REG_INSTANCE X86_SI

/* push %rbp; mov %rsp,%rbp; push $TYPE. The move has two encodings. The instance is next. */
#define V8_PROLOGUE 0x6ae5894855
#define V8_OTHER_PROLOGUE 0x6aec8b4855
#define V8_PROLOGUE_SIZE 5
#define V8_AT_MOVE 1
#define V8_AT_PUSH_INSTANCE 6

#define V8_POP_FP 0x5d
#define V8_RET 0xc3
#define V8_RET_AND_POP 0xc2
#define V8_JUMP 0xe9
#define V8_FAR_JUMP 0x25ff

static __always_inline bool v8_is_prologue(__u64 code)
{
	code %= 1ULL << 8 * V8_PROLOGUE_SIZE;
	return code == V8_PROLOGUE || code == V8_OTHER_PROLOGUE;
}

static __always_inline bool v8_is_jump(__u64 code)
{
	return (__u8)code == V8_JUMP || (__u16)code == V8_FAR_JUMP;
}

/* For a frame that has just been dropped. Signals leave that much below sp alone. */
static __always_inline __u64 v8_instance_at(const struct v8_work *v8, __u64 fp)
{
	return read_user_word(fp + V8_FRAME_CONTEXT) == v8->layout.wasm_frame * 2ULL
		       ? read_user_word(fp + V8_FRAME_INSTANCE)
		       : 0;
}

/*
 * For an interrupted pc. In a prologue, an epilogue or a table of jumps it corrects `instance`, and
 * sets `return_sp` and `return_pc` if the frame pointer is the caller's.
 */
static __always_inline void v8_find_wasm_edge(struct scratch *work, struct v8_work *v8)
{
	struct walk *walk = &work->walk;
	__u64 at = walk->pc % V8_CODE_ALIGNMENT, first = read_user_word(walk->pc - at);
	__u32 code = walk_code_bytes(walk->pc);

	if (at <= V8_AT_PUSH_INSTANCE && v8_is_prologue(first)) {
		v8->instance = 0;
		if ((__u8)(first >> 8 * V8_PROLOGUE_SIZE) == v8->layout.wasm_frame * 2)
			walk_register(walk, V8_REG_INSTANCE, &v8->instance);
		if (at <= V8_AT_MOVE)
			v8->return_sp = walk->sp + (at + 1) * V8_WORD;
	} else if (at < v8_frame_setup_end(first)) {
		walk_register(walk, V8_REG_INSTANCE, &v8->instance);
		v8->return_sp = walk->sp + V8_WORD;
	} else if ((__u8)code == V8_POP_FP) {
		v8->instance = v8_instance_at(v8, walk->fp);
	} else if ((__u8)code == V8_RET || (__u8)code == V8_RET_AND_POP) {
		v8->instance = v8_instance_at(v8, walk->sp - V8_WORD);
		v8->return_sp = walk->sp + V8_WORD;
	} else if (v8_is_jump(code) && v8_is_jump(first) &&
		   v8_is_generated(work, v8, read_user_word(walk->sp))) {
		v8->instance = 0;
		v8->return_sp = walk->sp + V8_WORD;
		if (v8_follows_frame_setup(read_user_word(walk->sp)))
			v8->return_sp += V8_WORD;
	}
	if (v8->return_sp)
		read_user(&v8->return_pc, V8_WORD, v8->return_sp - V8_WORD);
}
