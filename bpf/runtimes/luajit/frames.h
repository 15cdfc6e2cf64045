/* Follows the frames of a coroutine's stack. See lj_debug_frame() in LuaJIT's src/lj_debug.c. */
#pragma once

#include "bpf/runtimes/luajit/work.h"

#define LUAJIT_MAX_HEADER_DISTANCE 8192

/*
 * Sets `found` to a slot's value, or to 0. A trace writes its frames only when it ends, so its
 * snapshot comes first. That has a function only if it is a constant.
 */
GLOBAL_SUBPROG int luajit_read_slot(struct luajit_work *work, const struct collection *collection,
				    __u64 address)
{
	const struct luajit_snapshots *snapshots;
	__u64 slot, reference = 0;

	if (!work || !collection)
		return 0;
	snapshots = (const void *)collection->memory;
	slot = (address - work->trace_base) / LUAJIT_SLOT + 2;
	if (address < work->trace_base)
		slot = address == work->trace_base - 2 * LUAJIT_SLOT ? 0 : LUAJIT_SNAPSHOT_SLOTS;
	if (work->trace_base && slot < LUAJIT_SNAPSHOT_SLOTS)
		reference = ELEMENT(snapshots->slots, slot).own;
	if (reference >= LUAJIT_FIRST_VARIABLE)
		work->found = 0;
	else if (reference)
		work->found = luajit_word(work, INTERPRETER_KIND_OTHER,
					  work->trace.ir + (reference + 1) * LUAJIT_SLOT);
	else
		work->found = luajit_word(work, INTERPRETER_KIND_FRAME, address);
	return 0;
}

/* Slots count down from a base: 1 is the link and 2 the function. */
static __always_inline __u64 luajit_slot(struct luajit_work *work,
					 const struct collection *collection, __u64 below)
{
	luajit_read_slot(work, collection, work->base - below * LUAJIT_SLOT);
	return work->found;
}

static __always_inline bool luajit_read_prototype(struct luajit_work *work, __u64 bytecode)
{
	const struct luajit_prototype *prototype =
		LUAJIT_VIEW(struct luajit_prototype, work, INTERPRETER_KIND_CODE,
			    bytecode - sizeof(*prototype));

	if (!prototype)
		return false;
	work->bytecode = bytecode;
	work->prototype = *prototype;
	return work->prototype.type == LUAJIT_PROTOTYPE;
}

/* Searches back from the pc for the first instruction of its function, and sets `found`. */
LOOP_CALLBACK_ON(luajit_find_header, struct luajit_work *work)
{
	__u64 address = work->pc - index * LUAJIT_INSTRUCTION;

	work->found = LUAJIT_OPCODE(luajit_instruction(work, address)) >= LUAJIT_OP_FIRST_HEADER &&
		      luajit_read_prototype(work, address) && luajit_owns_pc(work, work->pc) &&
		      work->prototype.constants - address < work->prototype.size;
	return work->found;
}

static __always_inline enum luajit_frame_kind luajit_read_closure(struct luajit_work *work)
{
	const struct luajit_closure *closure =
		LUAJIT_VIEW(struct luajit_closure, work, LUAJIT_KIND_CLOSURE, work->closure);

	/* The VM fills a frame that has no function with the coroutine. */
	if (work->closure == work->coroutine_address)
		return LUAJIT_FRAME_HIDDEN;
	if (!closure || closure->type != LUAJIT_FUNCTION)
		return LUAJIT_FRAME_UNREADABLE;
	if (closure->is_in_c)
		return LUAJIT_FRAME_C;
	return luajit_read_prototype(work, closure->bytecode) ? LUAJIT_FRAME_LUA
							      : LUAJIT_FRAME_UNREADABLE;
}

/* Sets `kind` for the frame at `base`, and for a Lua function `bytecode` and `prototype`. */
GLOBAL_SUBPROG int luajit_read_function(struct luajit_work *work,
					const struct collection *collection)
{
	__u64 closure;

	if (!work || !collection)
		return 0;
	closure = luajit_slot(work, collection, 2) & LUAJIT_POINTER_BITS;
	if (!closure) {
		struct luajit_work *context = work;

		work->closure = work->found = 0;
		if (work->trace_base && work->pc)
			bpf_loop(LUAJIT_MAX_HEADER_DISTANCE, luajit_find_header, &context, 0);
		work->closure_kind = work->found ? LUAJIT_FRAME_LUA : LUAJIT_FRAME_UNREADABLE;
	} else if (closure != work->closure) {
		work->closure = closure;
		work->closure_kind = luajit_read_closure(work);
	}
	work->kind = work->closure_kind;
	return 0;
}

/* The base of the slots that a coroutine has below its first frame. */
static __always_inline __u64 luajit_bottom(const struct luajit_work *work)
{
	return work->coroutine.stack + 2 * LUAJIT_SLOT;
}

enum luajit_caller {
	LUAJIT_CALLER_UNREADABLE,
	LUAJIT_CALLER_IN_GROUP,
	LUAJIT_CALLER_NATIVE,
};

/* Moves `base` to the caller, and reads that if it is in the group. Returns an enum luajit_caller.
 */
static __always_inline int luajit_leave_frame(struct luajit_work *work,
					      const struct collection *collection)
{
	__u64 link = work->link ?: luajit_slot(work, collection, 1), distance;
	bool is_native = false;

	/* A function with varargs has a second frame, above them. */
	if ((link & LUAJIT_LINK_BITS) == LUAJIT_FROM_VARARGS) {
		work->base -= link & ~LUAJIT_LINK_BITS;
		link = luajit_slot(work, collection, 1);
	}
	work->link = work->pc = 0;
	distance = link & ~LUAJIT_LINK_BITS;
	if (link % 4 == LUAJIT_FROM_LUA) {
		work->pc = link - LUAJIT_INSTRUCTION;
		distance = (LUAJIT_OPERAND_A(luajit_instruction(work, work->pc)) + 2) * LUAJIT_SLOT;
	} else if ((link & LUAJIT_LINK_BITS) == LUAJIT_FROM_CONTINUATION) {
		is_native = luajit_slot(work, collection, 4) == LUAJIT_CONTINUES_CALLBACK;
		work->pc = luajit_slot(work, collection, 3) - LUAJIT_INSTRUCTION;
	} else {
		is_native = link % 4 == LUAJIT_FROM_C;
	}
	if (!distance || work->base < luajit_bottom(work) ||
	    distance > work->base - luajit_bottom(work))
		return LUAJIT_CALLER_UNREADABLE;
	work->base -= distance;
	if (is_native)
		return LUAJIT_CALLER_NATIVE;
	luajit_read_function(work, collection);
	if (work->kind == LUAJIT_FRAME_LUA ? !luajit_owns_pc(work, work->pc)
					   : link % 4 == LUAJIT_FROM_LUA) {
		/* A C function's tail call keeps the link of its caller for a pc. */
		if ((link & LUAJIT_LINK_BITS) != LUAJIT_FROM_CONTINUATION)
			return LUAJIT_CALLER_UNREADABLE;
		work->pc = 0;
	}
	return work->kind == LUAJIT_FRAME_UNREADABLE ? LUAJIT_CALLER_UNREADABLE
						     : LUAJIT_CALLER_IN_GROUP;
}

/* The line of a Lua frame, or 0. The table has no entry for a function's first instruction. */
static __always_inline __u32 luajit_line(struct luajit_work *work)
{
	const struct luajit_prototype *prototype = &work->prototype;
	__u64 index = (work->pc - work->bytecode) / LUAJIT_INSTRUCTION;
	__u64 size = prototype->line_count >> 16 ? 4 : prototype->line_count >> 8 ? 2 : 1;
	__u64 line = 0;

	if (!prototype->lines || !luajit_owns_pc(work, work->pc))
		return 0;
	if (index)
		line = luajit_word(work, INTERPRETER_KIND_CODE,
				   prototype->lines + (index - 1) * size);
	line = (line & ((1ULL << size * 8) - 1)) + prototype->first_line;
	return line < INTERPRETER_MARKER ? line : 0;
}

static __always_inline struct luajit_bookmark *luajit_find_bookmark(struct luajit_work *work)
{
	__u64 index = 0;

	/* Without a branch, which the verifier would follow to the end for each bookmark. */
	for (__u64 i = 1; i < LUAJIT_BOOKMARKS; i++)
		index |= i & luajit_mask_if_equal(work->bookmarks[i].coroutine,
						  work->coroutine_address);
	return &ELEMENT(work->bookmarks, index);
}

/* Sets `saved_base` for `c_frame`, or clears it if that is not known to be in the chain. */
static __always_inline void luajit_find_saved_base(struct luajit_work *work)
{
	const struct luajit_bookmark *bookmark = luajit_find_bookmark(work);
	__u64 innermost = work->coroutine.c_frame & ~LUAJIT_C_FRAME_FLAGS;

	if (bookmark->coroutine == work->coroutine_address && bookmark->c_frame == work->c_frame)
		work->saved_base = bookmark->base;
	else
		work->saved_base = innermost == work->c_frame ? work->coroutine.base : 0;
}

static __always_inline void luajit_set_bookmark(struct luajit_work *work)
{
	struct luajit_bookmark *bookmark = luajit_find_bookmark(work);

	if (!work->outer_c_frame)
		return;
	if (bookmark->coroutine != work->coroutine_address)
		bookmark = &ELEMENT(work->bookmarks, work->next_bookmark++);
	*bookmark =
		(struct luajit_bookmark){work->coroutine_address, work->outer_c_frame, work->base};
}
