/*
 * WebAssembly's frames. Such a frame has its type and then its instance below the saved frame
 * pointer. Its code is not on the heap and has no header: only C++ containers lead from a pc to the
 * function. So the worker is told of each new place, and reads those. See WasmFrameConstants in V8.
 */
#pragma once

#include "bpf/runtimes/v8/record.h"

#include ARCH_FILE(wasm.h)

/* A place is one unit of the code's alignment, and so is within one function. */
static __always_inline void v8_record_wasm(struct walk *walk, struct v8_work *v8,
					   struct collection *collection)
{
	struct v8_symbol_record *record = (struct v8_symbol_record *)collection->record.data;
	__u64 offset = walk_code_address(walk) % V8_CODE_ALIGNMENT;
	__u64 place = walk_code_address(walk) - offset;
	bool interrupted = walk->context != WALK_CONTEXT_NONE;
	__u64 tag = tag_mix(tag_mix(v8->thread, place | interrupted), walk_code_digest(place));

	v8_push(walk, tag, (__u32)v8->attachment_key, frame_flags(RUNTIME_NUMBER_v8, offset + 1));
	/* An instance that has moved may have done so before the worker could read it. */
	if (v8_was_sent(v8, tag + v8->instance, false))
		return;
	*record = (struct v8_symbol_record){.tag = tag, .field = V8_PLACE};
	record->place = place;
	record->place_size = V8_CODE_ALIGNMENT;
	record->interrupted = interrupted;
	record->instance = v8->instance;
	if (collect_send(collection, sizeof(*record), 0))
		v8_was_sent(v8, tag + v8->instance, true);
}

/*
 * For generated code. Makes the step and returns true if the pc is in a function of WebAssembly, or
 * in a stub that such a function has called and that has no frame.
 */
GLOBAL_SUBPROG int v8_step_wasm(struct scratch *work, struct v8_work *v8,
				struct collection *collection)
{
	struct walk *walk = walk_of(work);

	if (!work || !v8 || !collection)
		return false;
	v8->instance = v8_is_wasm_frame(v8) ? V8_SLOT(v8, V8_FRAME_INSTANCE) : 0;
	if (walk->context != WALK_CONTEXT_NONE)
		v8_find_wasm_edge(work, v8);
	if (v8_is_object(v8->instance)) {
		v8_record_wasm(walk, v8, collection);
	} else if (v8->return_sp && v8_is_wasm_frame(v8)) {
		v8_push(walk, walk->pc, walk->module, walk->flags);
	} else {
		v8->return_sp = 0;
		return false;
	}
	v8_return(walk, v8);
	return true;
}

/*
 * For a builtin that runs in the frame of a function of WebAssembly. Only its return address says
 * which function that is. The builtin that builds Liftoff's frames has none, since the function has
 * not begun.
 */
static __always_inline bool v8_lacks_wasm_function(const struct walk *walk,
						   const struct v8_work *v8)
{
	return v8_is_wasm_frame(v8) && v8_is_object(V8_SLOT(v8, V8_FRAME_INSTANCE)) &&
	       walk->fp - walk->sp > V8_FRAME_SETUP_SIZE;
}

/* Whether the frame that was classified last is that of the wrapper of an exported function. */
static __always_inline bool v8_is_wasm_export(struct v8_work *v8, enum v8_frame frame)
{
	if (frame < V8_COMPILED_FRAME ||
	    (frame == V8_INTERPRETED_FRAME && v8->function_data == V8_SLOT(v8, V8_FRAME_BYTECODE)))
		return false;
	return v8_load(v8, V8_VIEW_OTHER, v8->function_data) == v8->layout.wasm_export_type;
}
