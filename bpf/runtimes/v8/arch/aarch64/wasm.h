/* Where WebAssembly's code has no whole frame on arm64. See src/wasm/jump-table-assembler.cc. */
#pragma once

#include "bpf/runtimes/v8/slots.h"

/* ldr x16, 8; br x16 */
#define V8_FAR_JUMP 0xd61f020058000050

/*
 * For an interrupted pc. If the frame pointer is the caller's, it clears `instance`, and sets
 * `return_sp` and `return_pc`.
 */
static __always_inline void v8_find_wasm_edge(struct scratch *work, struct v8_work *v8)
{
	const struct walk *walk = &work->walk;

	if (v8->link_state != V8_LINK_LIVE &&
	    read_user_word(walk->pc & ~(V8_WORD - 1ULL)) != V8_FAR_JUMP)
		return;
	v8->instance = 0;
	v8->return_sp = walk->sp;
	v8->return_pc = v8->link;
}
