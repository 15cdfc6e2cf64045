/*
 * V8's frames, which are linked by frame pointer. Below the saved pointer a frame has either a
 * small integer that gives its type, or a context and the function that it runs. The interpreter's
 * and baseline frames go on with the count of arguments and the bytecode, and the interpreter's
 * with the offset in that. See src/execution/frame-constants.h in V8.
 *
 * Many builtins build no frame, and a sample can find any code without one. The frame pointer is
 * then the caller's. That frame's slots still say which function it runs, so none is ever skipped.
 * Where in compiled code it is, and so what is inlined there, takes the return address. That is
 * near the top of the stack, or in the link register if there is one.
 */
#pragma once

#include "bpf/runtimes/core/search.h"
#include "bpf/runtimes/v8/symbol_records.h"
#include "bpf/tracer/code.h"

/* A frame's type is stored doubled. The first two are those by which C++ enters. */
#define V8_LAST_ENTRY_TYPE 2
#define V8_LAST_FRAME_TYPE 63

/* From the frame pointer. */
#define V8_FRAME_INSTANCE V8_FRAME_FUNCTION /* in WebAssembly */
#define V8_FRAME_CALLER_FP 0
#define V8_FRAME_CALLER_PC 8
#define V8_FRAME_CALLER_SP 16

/* The builtins in C++ get the new target, and then the function, as their first arguments. */
#define V8_FRAME_TARGET (V8_FRAME_CALLER_SP + V8_WORD)

enum v8_frame {
	V8_NO_FRAME,
	V8_STUB_FRAME,
	V8_UNREADABLE_FRAME, /* of a function whose objects can't be read */
	V8_EXIT_FRAME,	     /* to a builtin in C++ */
	V8_BUILTIN_FRAME,
	V8_COMPILED_FRAME,
	V8_INTERPRETED_FRAME, /* or an optimised one, whose slots still hold what one has left */
};

_Static_assert(V8_FRAME_OFFSET + (V8_FRAME_SLOTS - 1) * V8_WORD == V8_FRAME_TARGET, "all are read");

GLOBAL_SUBPROG int v8_read_slots(struct scratch *work, struct v8_work *v8)
{
	struct walk *walk = walk_of(work);

	if (!work || !v8 || walk->fp - walk->sp >= WALK_MAX_GUESSED_FRAME || walk->fp % V8_WORD)
		return false;
	v8->top = walk->sp + (walk->context != WALK_CONTEXT_NONE ? v8_unwritten_size(walk->pc) : 0);
#pragma clang loop unroll(full)
	for (__u64 i = 0; i < V8_FRAME_SLOTS; i++) {
		__u64 address = walk->fp + V8_FRAME_OFFSET + i * V8_WORD;

		v8->slots[i] = 0;
		if (address >= v8->top && !walk_read(walk, address, &v8->slots[i]))
			return false;
	}
	return true;
}

static __always_inline bool v8_has_type_up_to(const struct v8_work *v8, __u64 last)
{
	__u64 type = V8_SLOT(v8, V8_FRAME_CONTEXT);

	return type && type % 2 == 0 && type / 2 <= last;
}

/*
 * Whether the slots are those of a V8 frame. Those of C++, of a regular expression and of an
 * unfinished frame are not.
 */
static __always_inline bool v8_is_v8_frame(const struct v8_work *v8)
{
	return v8_has_type_up_to(v8, V8_LAST_FRAME_TYPE) ||
	       (v8_is_object(V8_SLOT(v8, V8_FRAME_CONTEXT)) &&
		v8_is_object(V8_SLOT(v8, V8_FRAME_FUNCTION)));
}

static __always_inline bool v8_is_wasm_frame(const struct v8_work *v8)
{
	return V8_SLOT(v8, V8_FRAME_CONTEXT) == v8->layout.wasm_frame * 2ULL;
}

GLOBAL_SUBPROG int v8_read_link(struct scratch *work, struct v8_work *v8)
{
	struct walk *walk = walk_of(work);

	if (!work || !v8)
		return 0;
	v8->link = 0;
	v8->link_state = walk->context != WALK_CONTEXT_NONE ? v8_link_at(walk->pc) : V8_LINK_STALE;
	if (v8->link_state != V8_LINK_STALE && walk_register(walk, V8_REG_LINK, &v8->link))
		v8->link = arch_strip_return(walk, v8->link);
	return 0;
}

/* Identifies the function of the frame that was read, and loads its bytecode if it has any. */
GLOBAL_SUBPROG int v8_classify_frame(struct v8_work *v8)
{
	__u64 function;
	bool exit;

	if (!v8)
		return V8_NO_FRAME;
	exit = V8_SLOT(v8, V8_FRAME_CONTEXT) == v8->layout.builtin_exit * 2ULL;
	function = exit ? V8_SLOT(v8, V8_FRAME_TARGET) : V8_SLOT(v8, V8_FRAME_FUNCTION);
	if ((!exit && !v8_is_object(V8_SLOT(v8, V8_FRAME_CONTEXT))) || !v8_is_object(function))
		return V8_STUB_FRAME;
	if (!v8_identify(v8, v8_field(function, v8->layout.function_shared)))
		return v8->unreadable ? V8_UNREADABLE_FRAME : V8_STUB_FRAME;
	if (exit)
		return V8_EXIT_FRAME;
	if (!v8->script_tag)
		return V8_BUILTIN_FRAME;
	v8->frame_tag = v8->function_tag;
	v8->function_data = v8_word(v8, V8_VIEW_SHARED, V8_SHARED_DATA);
	return V8_SLOT(v8, V8_FRAME_OFFSET) && !(__u32)V8_SLOT(v8, V8_FRAME_OFFSET) &&
			       v8_load(v8, V8_VIEW_BYTECODE, V8_SLOT(v8, V8_FRAME_BYTECODE)) ==
				       v8->layout.bytecode_type
		       ? V8_INTERPRETED_FRAME
		       : V8_COMPILED_FRAME;
}

/* Whether the code that was found last is of the frame's function. */
static __always_inline bool v8_code_fits_frame(struct v8_work *v8)
{
	if (!v8_is_optimised(v8))
		return v8->code == v8->function_data;
	return v8_identify_owner(v8) && v8->function_tag == v8->frame_tag;
}

GLOBAL_SUBPROG int v8_is_generated(struct scratch *work, struct v8_work *v8, __u64 address)
{
	if (!work || !v8)
		return false;
	if (find_mapping(&work->process, address, &v8->mapping))
		return v8->mapping.module == (__u32)v8->attachment_key;
	return is_new_anonymous_code(work, address);
}

static __always_inline bool v8_returns_to_frame(struct scratch *work, struct v8_loop *loop)
{
	struct v8_work *v8 = loop->v8;

	if (!v8_is_generated(work, v8, v8->return_pc))
		return false;
	if (v8_is_wasm_frame(v8))
		return !v8_follows_frame_setup(v8->return_pc);
	return v8_find_code(v8, loop->collection, v8->return_pc - 1) && v8_code_fits_frame(v8);
}

/*
 * Looks in the link register and on top of the stack for a return address into compiled code of the
 * frame's function, and sets `return_sp` and `return_pc` if there is one.
 */
static __always_inline void v8_find_return(struct scratch *work, struct v8_loop *loop)
{
	const struct walk *walk = &work->walk;
	struct v8_work *v8 = loop->v8;

	v8->return_sp = walk->sp;
	v8->return_pc = v8->link;
	if (V8_HAS_LINK && v8->link && v8_returns_to_frame(work, loop))
		return;
#pragma clang loop unroll(disable)
	for (__u64 i = 0; i < V8_FRAMELESS_WORDS; i++) {
		if (v8->return_sp >= walk->fp + V8_FRAME_FUNCTION)
			break;
		read_user(&v8->return_pc, V8_WORD, v8->return_sp);
		v8->return_sp += V8_WORD;
		if (v8_returns_to_frame(work, loop))
			return;
	}
	v8->return_sp = 0;
}

/* At the start and the end of code that C++ calls, the frame pointer is that of C++. */
static __always_inline void v8_find_native_return(struct scratch *work, struct v8_work *v8)
{
	if (v8->link_state != V8_LINK_LIVE || v8_is_generated(work, v8, v8->link))
		return;
	v8->return_sp = work->walk.sp;
	v8->return_pc = v8->link;
}

/*
 * C++ needs its sp. Where that is unknown the step counts as a guess, whose sp the walker corrects.
 */
GLOBAL_SUBPROG int v8_return(struct walk *walk, const struct v8_work *v8)
{
	__u32 flags = FRAME_RETURN;
	__u64 sp;

	if (!walk || !v8 || walk->end != WALK_RUNNING)
		return 0;
	if (V8_SAVES_ABOVE_RECORD && !v8_is_v8_frame(v8))
		flags |= FRAME_GUESSED;
	if (v8->return_sp) {
		walk_advance(walk, v8->return_pc, v8->return_sp, flags);
		return 0;
	}
	sp = walk->fp + V8_FRAME_CALLER_SP;
	if (v8_has_type_up_to(v8, V8_LAST_ENTRY_TYPE))
		sp += V8_ENTRY_SAVED_SIZE;
	walk_advance(walk, V8_SLOT(v8, V8_FRAME_CALLER_PC), sp, flags);
	walk->fp = V8_SLOT(v8, V8_FRAME_CALLER_FP);
	return 0;
}
