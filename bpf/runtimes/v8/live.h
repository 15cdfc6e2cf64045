/*
 * V8's frames, which are linked by frame pointer. Below the saved pointer a frame has either a
 * small integer that gives its type, or a context and the function that it runs. The interpreter's
 * and baseline frames go on with the count of arguments and the bytecode, and the interpreter's
 * with the offset in that.
 *
 * Many builtins build no frame, and a sample can find any code without one. The frame pointer is
 * then the caller's. That frame's slots still say which function it runs, so none is ever skipped.
 * Where in compiled code it is, and so what is inlined there, takes the return address. That is
 * near the top of the stack, or in the link register if there is one.
 */
#pragma once

#include "calls.h"
#include "notes.h"

/* A frame's type is stored doubled. The first two are those by which C++ enters. */
#define V8_LAST_ENTRY_TYPE 2
#define V8_LAST_FRAME_TYPE 63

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

WALK_FUNCTION int v8_read_slots(struct scratch *work, struct v8_work *v8)
{
	struct walk *walk = (struct walk *)work;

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

/* As far as its slots tell. C++'s is not, nor is a regular expression's or one that is unfinished.
 */
static __always_inline bool v8_frame_is_v8s(const struct v8_work *v8)
{
	return v8_has_type_up_to(v8, V8_LAST_FRAME_TYPE) ||
	       (v8_is_object(V8_SLOT(v8, V8_FRAME_CONTEXT)) &&
		v8_is_object(V8_SLOT(v8, V8_FRAME_FUNCTION)));
}

WALK_FUNCTION int v8_read_link(struct scratch *work, struct v8_work *v8)
{
	struct walk *walk = (struct walk *)work;

	if (!work || !v8)
		return 0;
	v8->link = 0;
	v8->link_state = walk->context != WALK_CONTEXT_NONE ? v8_link_at(walk->pc) : V8_LINK_STALE;
	if (v8->link_state != V8_LINK_STALE && walk_register(walk, V8_REG_LINK, &v8->link))
		v8->link = arch_strip_return(walk, v8->link);
	return 0;
}

/* Identifies the function of the frame that was read, and loads its bytecode if it has any. */
WALK_FUNCTION int v8_classify_frame(struct v8_work *v8)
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

WALK_FUNCTION int v8_is_generated(struct scratch *work, const struct v8_work *v8, __u64 address)
{
	struct mapping mapping = {};

	return work && v8 && find_mapping(&work->process, address, &mapping) &&
	       mapping.module == (__u32)v8->audience;
}

static __always_inline bool v8_returns_to_frame(struct scratch *work, struct v8_loop *loop)
{
	struct v8_work *v8 = loop->v8;

	return v8_is_generated(work, v8, v8->return_pc) &&
	       v8_find_code(v8, loop->collection, v8->return_pc - 1) && v8_code_fits_frame(v8);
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
		bpf_probe_read_user(&v8->return_pc, V8_WORD, (void *)v8->return_sp);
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

WALK_FUNCTION int v8_push(struct walk *walk, __u64 ip, __u32 module, __u32 flags)
{
	if (walk)
		walk_push(walk, ip, module, flags);
	return 0;
}

static __always_inline void v8_push_native(struct walk *walk)
{
	v8_push(walk, walk->pc, walk->module, walk->flags);
}

/* Sets `offset` to the interpreter's place in the bytecode, counted from before the first. */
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

/* As v8_tag_bytecode(), but it doesn't look for positions that the daemon has already. */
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

/* Whether the frame in optimised code is at a call, and nothing about it needs a second look. */
static __always_inline bool v8_is_plain_call(const struct walk *walk, const struct v8_work *v8)
{
	return walk->context == WALK_CONTEXT_NONE && walk->flaw == STACKD_END_COMPLETE &&
	       v8->start + v8->offset == walk_code_address(walk);
}

/*
 * Records a frame in code of this kind, or else only the function that was identified last, and
 * adds the tasks for it.
 */
WALK_FUNCTION int v8_record(struct scratch *work, struct v8_work *v8, __u64 kind)
{
	struct walk *walk = (struct walk *)work;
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
		tag = v8_mix(~v8->function_tag, v8_word(v8, V8_VIEW_DATA, v8->layout.data_number));
	} else {
		tag = v8->bytecode_tag + kind - V8_BYTECODE;
	}
	v8_push(walk, tag, (__u32)v8->audience, frame_flags(RUNTIME_NUMBER_v8, v8->offset + 1));
	if (v8_was_sent(v8, tag, false))
		return kind >= V8_OPTIMISED && v8_is_plain_call(walk, v8) && v8_keep_call(v8, tag);
	if (kind != V8_FUNCTION)
		v8_add_code(v8, tag, kind);
	return v8_add_function(v8);
}

/* How much can be told of a place in optimised code, once its owner has been identified. */
static __always_inline enum v8_kind v8_optimised_kind(struct walk *walk, struct v8_work *v8)
{
	bool interrupted = walk->context != WALK_CONTEXT_NONE;

	if (!v8_tables_fit(v8))
		walk_flaw(walk, STACKD_END_RUNTIME_UNREADABLE);
	if (!interrupted && v8_is_in_exits(v8, v8->offset + 1))
		v8_undo_exit(v8);
	if (v8_is_in_exits(v8, v8->offset))
		return V8_FUNCTION;
	if (!v8_is_maglevs(v8) ||
	    (v8_load_bytes(v8, v8_word(v8, V8_VIEW_CODE, v8->layout.code_positions)) &&
	     v8_integer(v8, V8_VIEW_OTHER, V8_ARRAY_LENGTH)))
		return V8_OPTIMISED;
	return interrupted ? V8_FUNCTION : V8_UNMAPPED;
}

/* C++ needs its sp. Where that is unknown the step counts as a guess, which the walker mends. */
WALK_FUNCTION int v8_return(struct walk *walk, const struct v8_work *v8)
{
	__u32 flags = FRAME_RETURN;
	__u64 sp;

	if (!walk || !v8 || walk->end != WALK_RUNNING)
		return 0;
	if (V8_SAVES_ABOVE_RECORD && !v8_frame_is_v8s(v8))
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
	v8->layout = *(const struct v8_layout *)attachment->facts.data;
	v8->thread = v8_mix(v8_mix(task->start_time, task->pid), attachment->module);
	v8->audience = (__u64)attachment->generation << 32 | attachment->module;
	v8->budget = V8_BUDGET;
	return v8;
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

/* What is at the pc, and whether the frame is its own. */
enum v8_place {
	V8_IN_BUILTIN, /* or in any other code that is not a function's of a script */
	V8_IN_BASELINE,
	V8_IN_OPTIMISED,
	V8_OUTSIDE_BASELINE_FRAME,
	V8_OUTSIDE_OPTIMISED_FRAME,
	V8_IN_OWNERLESS, /* optimised code whose function can't be read */
	V8_IN_UNKNOWN,
};

static __always_inline enum v8_place v8_find_place(struct scratch *work, struct v8_loop *loop,
						   enum v8_frame frame)
{
	const struct walk *walk = &work->walk;
	bool interrupted = walk->context != WALK_CONTEXT_NONE;
	struct v8_work *v8 = loop->v8;

	if ((walk->role & 0xffff) != V8_ROLE_GENERATED)
		return V8_IN_BUILTIN;
	/* WebAssembly has no headers. Nor has a library that was loaded a moment ago. */
	if (!v8_find_code(v8, loop->collection, walk_code_address(walk)))
		return v8_is_generated(work, v8, walk->pc) ? V8_IN_BUILTIN : V8_IN_UNKNOWN;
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

/* For a frame that has made a call, and is known only by its slots. */
static __always_inline bool v8_lacks_frames(const struct walk *walk, struct v8_work *v8,
					    enum v8_frame frame, enum v8_place place)
{
	if (frame == V8_UNREADABLE_FRAME || place == V8_OUTSIDE_BASELINE_FRAME ||
	    place == V8_IN_OWNERLESS)
		return true;
	if (frame != V8_COMPILED_FRAME)
		return false;
	/* Baseline code jumps to a builtin to return, and so leaves no address. It inlines nothing.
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
					      enum v8_frame frame, enum v8_place place)
{
	struct walk *walk = &work->walk;
	bool interrupted = walk->context != WALK_CONTEXT_NONE;
	struct v8_work *v8 = loop->v8;

	if (frame == V8_COMPILED_FRAME || (frame == V8_INTERPRETED_FRAME && interrupted))
		v8_find_return(work, loop);
	else if (V8_HAS_LINK && place == V8_IN_BUILTIN && !v8_frame_is_v8s(v8))
		v8_find_native_return(work, v8);
	if (place == V8_OUTSIDE_OPTIMISED_FRAME && (v8->return_sp || frame != V8_COMPILED_FRAME) &&
	    v8_find_code(v8, loop->collection, walk->pc) && v8_identify_owner(v8))
		v8_record(work, v8, V8_FUNCTION);
	else if (interrupted || (frame != V8_INTERPRETED_FRAME && frame != V8_BUILTIN_FRAME))
		v8_push_native(walk);
	if (v8->return_sp)
		return;
	v8_record_by_slots(work, v8, frame);
	if (!interrupted && v8_lacks_frames(walk, v8, frame, place))
		walk_flaw(walk, STACKD_END_RUNTIME_UNREADABLE);
}

/* For code that is not V8's: the daemon can walk that better than the entry does ahead of it. */
static __always_inline bool v8_disown(struct collection *collection)
{
	collection->stepped_live = false;
	return false;
}

static __always_inline bool v8_step_known_call(struct walk *walk, struct v8_work *v8)
{
	if (walk->context != WALK_CONTEXT_NONE || (walk->role & 0xffff) != V8_ROLE_GENERATED ||
	    !v8_is_object(V8_SLOT(v8, V8_FRAME_CONTEXT)) ||
	    !v8_recall_call(v8, walk_code_address(walk)))
		return false;
	v8_push(walk, v8->frame_tag, (__u32)v8->audience,
		frame_flags(RUNTIME_NUMBER_v8, v8->offset + 1));
	v8_return(walk, v8);
	return true;
}

WALK_FUNCTION int v8_live_step(struct scratch *work, struct collection *collection,
			       const struct attachment *attachment)
{
	struct v8_loop loop = {.collection = collection};
	enum v8_place place;
	enum v8_frame frame;
	struct v8_work *v8;

	if (!work || !collection || !attachment)
		return false;
	if ((work->walk.role & 0xffff) == V8_ROLE_ANY && work->walk.rule.kind != RULE_NONE)
		return v8_disown(collection);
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
	frame = v8_classify_frame(v8);
	place = v8_find_place(work, &loop, frame);
	if (place == V8_IN_UNKNOWN)
		return v8_disown(collection);
	if (place == V8_IN_BASELINE)
		v8_record(work, v8, V8_BASELINE);
	else if (place == V8_IN_OPTIMISED)
		v8_record(work, v8, v8_optimised_kind(&work->walk, v8));
	else
		v8_step_frameless(work, &loop, frame, place);
	if (v8->task_count)
		bpf_loop(V8_BUDGET / V8_COST_OF_READ, v8_do_task, &loop, 0);
	if (v8->budget <= 0)
		walk_flaw(&work->walk, STACKD_END_RUNTIME_UNREADABLE);
	v8_return(&work->walk, v8);
	return true;
}
