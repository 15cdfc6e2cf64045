/* Turns a frame into a tag and an offset, and adds the tasks that send the tag's symbol records. */
#pragma once

#include "bpf/runtimes/v8/calls.h"

GLOBAL_SUBPROG int v8_push(struct walk *walk, __u64 ip, __u32 module, __u32 flags)
{
	if (walk)
		walk_push(walk, ip, module, flags);
	return 0;
}

/* Sets `offset` to the interpreter's position in the bytecode, counted from before the first. */
static __always_inline void v8_find_bytecode_offset(const struct walk *walk, struct v8_work *v8)
{
	__u64 base = v8->layout.bytecode_data - V8_OBJECT_TAG;
	__u64 in_register = walk->start.regs[V8_REG_OFFSET] - base;

	v8->offset = (V8_SLOT(v8, V8_FRAME_OFFSET) >> V8_SMALL_INTEGER_SHIFT) - base;
	if (walk->context == WALK_CONTEXT_START &&
	    walk->start.regs[V8_REG_BYTECODE] == V8_SLOT(v8, V8_FRAME_BYTECODE) &&
	    in_register < v8_integer(v8, V8_VIEW_BYTECODE, V8_ARRAY_LENGTH))
		v8->offset = in_register;
}

/* As v8_tag_bytecode(), but it doesn't look for positions that have been sent already. */
static __always_inline bool v8_tag_frame_bytecode(struct v8_work *v8, __u64 kind)
{
	__u64 bytecode = V8_SLOT(v8, V8_FRAME_BYTECODE);

	/* An interpreted frame's was loaded to classify it. */
	if (kind != V8_BYTECODE &&
	    v8_load(v8, V8_VIEW_BYTECODE, bytecode) != v8->layout.bytecode_type)
		return false;
	v8->bytecode_tag = v8_bytecode_tag(v8, true);
	return v8_was_sent(v8, v8->bytecode_tag + kind - V8_BYTECODE, false) ||
	       v8_tag_bytecode(v8, bytecode);
}

/*
 * Whether the frame is at a call in compiled code, and can be cached. It can't while its bytecode
 * has no source positions yet.
 */
static __always_inline bool v8_is_plain_call(const struct walk *walk, const struct v8_work *v8,
					     __u64 kind)
{
	if (kind < V8_BASELINE ||
	    (kind == V8_BASELINE && v8->bytecode_tag != v8_bytecode_tag(v8, true)))
		return false;
	return walk->context == WALK_CONTEXT_NONE &&
	       walk->incomplete_reason == STACKD_END_COMPLETE &&
	       v8->start + v8->offset == walk_code_address(walk);
}

/*
 * Records a frame in code of this kind, or else only the function that was identified last, and
 * adds the tasks for it.
 */
GLOBAL_SUBPROG int v8_record(struct scratch *work, struct v8_work *v8, __u64 kind)
{
	struct walk *walk = walk_of(work);
	__u64 tag;

	if (!work || !v8)
		return 0;
	if ((kind == V8_BYTECODE || kind == V8_BASELINE) && !v8_tag_frame_bytecode(v8, kind))
		kind = V8_FUNCTION;
	if (kind == V8_BYTECODE)
		v8_find_bytecode_offset(walk, v8);
	if (kind == V8_FUNCTION || v8->offset + 1 > FRAME_DETAIL_MAX) {
		kind = V8_FUNCTION;
		tag = v8->function_tag;
		v8->offset = -1;
	} else if (kind >= V8_OPTIMISED) {
		tag = tag_mix(~v8->function_tag, v8_word(v8, V8_VIEW_DATA, v8->layout.data_number));
	} else {
		tag = v8->bytecode_tag + kind - V8_BYTECODE;
	}
	v8_push(walk, tag, (__u32)v8->attachment_key,
		frame_flags(RUNTIME_NUMBER_v8, v8->offset + 1));
	if (v8_was_sent(v8, tag, false))
		return v8_is_plain_call(walk, v8, kind) && v8_cache_put(v8, tag);
	if (kind != V8_FUNCTION)
		v8_add_code(v8, tag, kind);
	return v8_add_function(v8);
}

/* How much can be told of a pc in optimised code, once its owner has been identified. */
static __always_inline enum v8_kind v8_optimised_kind(struct walk *walk, struct v8_work *v8)
{
	bool interrupted = walk->context != WALK_CONTEXT_NONE;

	if (!v8_tables_fit(v8))
		walk_mark_incomplete(walk, UNREADABLE_v8_table_size);
	if (!interrupted && v8_is_in_exits(v8, v8->offset + 1))
		v8_undo_exit(v8);
	if (v8_is_in_exits(v8, v8->offset))
		return V8_FUNCTION;
	if (!v8->layout.few_positions &&
	    v8_load_bytes(v8, v8_word(v8, V8_VIEW_CODE, v8->layout.code_positions)) &&
	    v8_length(v8, V8_VIEW_OTHER))
		return V8_OPTIMISED;
	return interrupted ? V8_FUNCTION : V8_UNMAPPED;
}

/* Records the frame as far as its slots tell. */
static __always_inline void v8_record_by_slots(struct scratch *work, struct v8_work *v8,
					       enum v8_frame frame)
{
	/* The search for a return address may have identified other functions since. */
	if (frame == V8_COMPILED_FRAME || work->walk.context != WALK_CONTEXT_NONE)
		v8_classify_frame(v8);
	if (frame >= V8_EXIT_FRAME)
		v8_record(work, v8, frame == V8_INTERPRETED_FRAME ? V8_BYTECODE : V8_FUNCTION);
}
