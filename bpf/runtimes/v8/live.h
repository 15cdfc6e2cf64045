/* One step over V8's code: finds what is at the pc, and whether the frame is its own. */
#pragma once

#include "bpf/runtimes/v8/wasm.h"

/* Returns the state, which begins anew with each walk. */
static __always_inline struct v8_work *v8_begin(const struct scratch *work,
						struct collection *collection,
						const struct attachment *attachment)
{
	struct v8_work *v8 = array_at(&v8_works, work->header.lane % STACKD_SLOTS_PER_CPU);
	const struct task_struct *task = bpf_get_current_task_btf();

	if (!v8 || collect_part(collection)->state)
		return v8;
	collect_part(collection)->state = 1;
	prefetch_range(v8, offsetof(struct v8_work, tasks));
	prefetch_range(v8->maps, sizeof(v8->maps) + sizeof(v8->views));
	v8->cache_key = collection->cache_key;
	v8->script = 0;
	v8->layout = *(const struct v8_layout *)attachment->info.data;
	v8->thread = tag_mix(tag_mix(task->start_time, task->pid), attachment->module);
	v8->attachment_key = (__u64)attachment->generation << 32 | attachment->module;
	v8->budget = V8_BUDGET;
	return v8;
}

/* What is at the pc, and whether the frame is its own. */
enum v8_pc_kind {
	V8_IN_BUILTIN, /* or in any other code that is not a function's of a script */
	V8_IN_BASELINE,
	V8_IN_OPTIMISED,
	V8_OUTSIDE_BASELINE_FRAME,
	V8_OUTSIDE_OPTIMISED_FRAME,
	V8_IN_OWNERLESS,  /* optimised code whose function can't be read */
	V8_IN_HEADERLESS, /* generated code that is not on the heap */
	V8_IN_UNKNOWN,
};

static __always_inline enum v8_pc_kind v8_classify_pc(struct scratch *work, struct v8_loop *loop,
						      enum v8_frame frame)
{
	const struct walk *walk = &work->walk;
	bool interrupted = walk->context != WALK_CONTEXT_NONE;
	struct v8_work *v8 = loop->v8;

	if ((walk->role & 0xffff) != V8_ROLE_GENERATED)
		return V8_IN_BUILTIN;
	/* The search is long for WebAssembly's wrappers, and a caller's type says enough. */
	if (!interrupted && v8_has_type_up_to(v8, V8_LAST_FRAME_TYPE) &&
	    v8_is_generated(work, v8, walk->pc))
		return V8_IN_BUILTIN;
	if (!v8_find_code(v8, loop->collection, walk_code_address(walk)))
		return v8_is_generated(work, v8, walk->pc) ? V8_IN_HEADERLESS : V8_IN_UNKNOWN;
	/* Maglev builds the frame for a call of an add-on in its own code. */
	if (v8->code_kind < v8->layout.baseline_kind ||
	    V8_SLOT(v8, V8_FRAME_CONTEXT) == v8->layout.api_exit * 2ULL)
		return V8_IN_BUILTIN;
	if (V8_HAS_LINK && v8->link_state == V8_LINK_LIVE)
		return v8_is_optimised(v8) ? V8_OUTSIDE_OPTIMISED_FRAME : V8_OUTSIDE_BASELINE_FRAME;
	if (!v8_is_optimised(v8))
		return frame >= V8_COMPILED_FRAME && (!interrupted || v8->code == v8->function_data)
			       ? V8_IN_BASELINE
			       : V8_OUTSIDE_BASELINE_FRAME;
	if (!v8_identify_owner(v8))
		return V8_IN_OWNERLESS;
	/* A frame that has no function yet is the one that is being built. */
	return !interrupted || v8->top > walk->fp + V8_FRAME_FUNCTION ||
			       (frame >= V8_COMPILED_FRAME && v8->function_tag == v8->frame_tag)
		       ? V8_IN_OPTIMISED
		       : V8_OUTSIDE_OPTIMISED_FRAME;
}

/* Whether frames may be missing at a caller that is known only by its slots. */
static __always_inline bool v8_lacks_frames(const struct walk *walk, struct v8_work *v8,
					    enum v8_frame frame, enum v8_pc_kind pc_kind)
{
	if (frame == V8_UNREADABLE_FRAME || pc_kind == V8_OUTSIDE_BASELINE_FRAME ||
	    pc_kind == V8_IN_OWNERLESS)
		return true;
	if (frame != V8_COMPILED_FRAME)
		return false;
	/*
	 * Baseline code jumps to a builtin to return, and so leaves no address. It inlines nothing.
	 */
	return (walk->role & 0xffff) == V8_ROLE_GENERATED ||
	       v8_load(v8, V8_VIEW_OTHER, v8->function_data) != v8->layout.code_type ||
	       v8_load(v8, V8_VIEW_OTHER, V8_SLOT(v8, V8_FRAME_BYTECODE)) !=
		       v8->layout.bytecode_type;
}

/*
 * For code that may have no frame. Where the caller's pc is found, its frame is left for the next
 * step. Where it is not, what the caller has inlined is unknown, so no callee can be shown under
 * it. Baseline code does not say whose it is, and is never shown without its frame.
 */
static __always_inline void v8_step_frameless(struct scratch *work, struct v8_loop *loop,
					      enum v8_frame frame, enum v8_pc_kind pc_kind)
{
	struct walk *walk = &work->walk;
	bool interrupted = walk->context != WALK_CONTEXT_NONE;
	struct v8_work *v8 = loop->v8;

	if (v8_is_wasm_export(v8, frame))
		frame = V8_STUB_FRAME;
	if (frame == V8_COMPILED_FRAME || (frame == V8_INTERPRETED_FRAME && interrupted) ||
	    v8_is_wasm_frame(v8))
		v8_find_return(work, loop);
	else if (V8_HAS_LINK && (pc_kind == V8_IN_BUILTIN || pc_kind == V8_IN_HEADERLESS) &&
		 !v8_is_v8_frame(v8))
		v8_find_native_return(work, v8);
	if (pc_kind == V8_OUTSIDE_OPTIMISED_FRAME &&
	    (v8->return_sp || frame != V8_COMPILED_FRAME) &&
	    v8_find_code(v8, loop->collection, walk->pc) && v8_identify_owner(v8))
		v8_record(work, v8, V8_FUNCTION);
	else if (interrupted || (frame != V8_INTERPRETED_FRAME && frame != V8_BUILTIN_FRAME))
		v8_push(walk, walk->pc, walk->module, walk->flags);
	if (v8->return_sp)
		return;
	v8_record_by_slots(work, v8, frame);
	if (v8_lacks_wasm_function(walk, v8) ||
	    (!interrupted && v8_lacks_frames(walk, v8, frame, pc_kind)))
		walk_mark_incomplete(walk, UNREADABLE_v8_function);
}

/*
 * Declines code that is not V8's. The step is not recorded for replay, since the daemon can unwind
 * that code better than the walk ahead does.
 */
static __always_inline bool v8_decline_step(struct collection *collection)
{
	collection->stepped_live = false;
	return false;
}

static __always_inline bool v8_step_known_call(struct walk *walk, struct v8_work *v8)
{
	if (walk->context != WALK_CONTEXT_NONE || (walk->role & 0xffff) != V8_ROLE_GENERATED ||
	    !v8_is_object(V8_SLOT(v8, V8_FRAME_CONTEXT)) ||
	    !v8_cache_get(v8, walk_code_address(walk)))
		return false;
	v8_push(walk, v8->frame_tag, (__u32)v8->attachment_key,
		frame_flags(RUNTIME_NUMBER_v8, v8->offset + 1));
	v8_return(walk, v8);
	return true;
}

GLOBAL_SUBPROG int v8_live_step(struct scratch *work, struct collection *collection,
				const struct attachment *attachment)
{
	struct v8_loop loop = {.collection = collection};
	enum v8_pc_kind pc_kind;
	enum v8_frame frame;
	struct v8_work *v8;

	if (!work || !collection || !attachment)
		return false;
	if ((work->walk.role & 0xffff) == V8_ROLE_ANY && work->walk.rule.kind != RULE_NONE)
		return v8_decline_step(collection);
	if (work->walks_ahead && collection->is_unlisted_file)
		return v8_decline_step(collection);
	loop.v8 = v8 = v8_begin(work, collection, attachment);
	if (!v8 || !v8_read_slots(work, v8))
		return false;
	v8->return_sp = v8->task_count = 0;
	/* A guess that has led here has not given the true sp. */
	if (V8_SAVES_ABOVE_RECORD && work->walk.context == WALK_CONTEXT_NONE)
		collection->run_start.sp = LIVE_ANY_SP;
	if (v8_step_known_call(&work->walk, v8))
		return true;
	if (V8_HAS_LINK)
		v8_read_link(work, v8);
	if ((work->walk.role & 0xffff) == V8_ROLE_GENERATED &&
	    !v8_is_object(V8_SLOT(v8, V8_FRAME_CONTEXT)) && v8_step_wasm(work, v8, collection))
		return true;
	frame = v8_classify_frame(v8);
	pc_kind = v8_classify_pc(work, &loop, frame);
	if (pc_kind == V8_IN_UNKNOWN)
		return v8_decline_step(collection);
	/* Optimised code can call WebAssembly without a wrapper's frame. */
	if (pc_kind == V8_IN_HEADERLESS && v8_step_wasm(work, v8, collection))
		return true;
	if (pc_kind == V8_IN_BASELINE)
		v8_record(work, v8, V8_BASELINE);
	else if (pc_kind == V8_IN_OPTIMISED)
		v8_record(work, v8, v8_optimised_kind(&work->walk, v8));
	else
		v8_step_frameless(work, &loop, frame, pc_kind);
	if (v8->task_count)
		bpf_loop(V8_BUDGET / V8_COST_OF_READ, v8_do_task, &loop, 0);
	if (v8->budget <= 0)
		walk_mark_incomplete(&work->walk, UNREADABLE_v8_budget);
	v8_return(&work->walk, v8);
	return true;
}
