/* Adds the Lua frames of a C frame, some in each call, and then leaves it. See layout.h. */
#pragma once

#include "bpf/runtimes/core/steps.h"
#include "bpf/runtimes/luajit/arch/x86_64/foreign.h"
#include "bpf/runtimes/luajit/arch/x86_64/machine.h"
#include "bpf/runtimes/luajit/names.h"

/* The part's `state`. */
enum {
	LUAJIT_NOT_BEGUN,
	LUAJIT_BETWEEN_GROUPS,
	LUAJIT_IN_GROUP,
};

/* Calling the step costs about as much as adding a frame. The verifier follows each. */
#define LUAJIT_FRAMES_A_STEP 3

#define LUAJIT_WORD_HAS_WORK INTERPRETER_WORD_OWN

/* A walk ahead begins anew behind each frame that it has no table for, so bookmarks outlast walks.
 */
static __always_inline struct luajit_work *luajit_work_of(struct collection *collection,
							  const struct attachment *attachment)
{
	struct capture_part *part = collect_part(collection);
	struct luajit_work *work =
		array_at(&interpreter_rooms, collection->record.header.lane % STACKD_SLOTS_PER_CPU);

	if (!work || part->state != LUAJIT_NOT_BEGUN)
		return work;
	part->state = LUAJIT_BETWEEN_GROUPS;
	work->searched = 0;
	if (!part->words[LUAJIT_WORD_HAS_WORK]) {
		part->words[LUAJIT_WORD_HAS_WORK] = true;
		interpreter_begin(collection, attachment->secret, false);
		work->closure = work->tagged_call = work->file.object = 0;
		__builtin_memset(work->bookmarks, 0, sizeof(work->bookmarks));
	}
	return work;
}

/* Whether a C frame is not in its coroutine's chain: an error that is on its way has taken it out.
 */
static __always_inline bool luajit_is_unlinked(const struct luajit_work *work)
{
	return (work->coroutine.c_frame & ~LUAJIT_C_FRAME_FLAGS) > work->c_frame;
}

/* Whether a word is a pc after a call that a Lua function has made of the frame at `base`. */
static __always_inline bool luajit_is_link(const struct luajit_work *work, __u64 word)
{
	__u32 call = read_user_number(word - LUAJIT_INSTRUCTION, sizeof(call));
	__u64 closure = read_user_word(work->base - (LUAJIT_OPERAND_A(call) + 4) * LUAJIT_SLOT);
	__u64 bytecode = read_user_word((closure & LUAJIT_POINTER_BITS) +
					offsetof(struct luajit_closure, bytecode));
	__u64 count = read_user_number(bytecode - sizeof(struct luajit_prototype) +
					       offsetof(struct luajit_prototype, instruction_count),
				       sizeof(__u32));

	return (word - bytecode) / LUAJIT_INSTRUCTION < count &&
	       LUAJIT_IS_BETWEEN(LUAJIT_OPCODE(call), CALLM, ITERC);
}

/*
 * The helper of next() writes its results over the frame. The link is then only in rbx, or among
 * the registers that the helper has pushed, below which may be stale ones.
 */
static __always_inline void luajit_find_pushed_link(struct luajit_work *work)
{
	const __u64 saved_registers = 6;

	work->link = work->pc + LUAJIT_INSTRUCTION;
	work->kind = LUAJIT_FRAME_HIDDEN;
#pragma clang loop unroll(disable)
	for (__u64 i = saved_registers; i; i--) {
		__u64 word = read_user_word(work->c_frame - (i + 1) * sizeof(word));

		if (luajit_is_link(work, word))
			work->link = word;
	}
}

/* Reads the group's innermost frame. Returns an enum luajit_caller, for a frame above that one. */
static __always_inline int luajit_begin_group(struct scratch *scratch, struct luajit_work *work,
					      struct collection *collection, __u32 place)
{
	struct walk *walk = walk_of(scratch);
	__u32 phase = LUAJIT_PLACE_PHASE(place);

	if (!walk_read(walk, work->c_frame + LUAJIT_C_FRAME_OUTER, &work->outer_c_frame))
		return LUAJIT_CALLER_UNREADABLE;
	work->outer_c_frame &= ~LUAJIT_C_FRAME_FLAGS;
	if (place == LUAJIT_IN_TRACE &&
	    !luajit_enter_trace(work, collection, walk_code_address(walk) - work->trace.code,
				luajit_has_rebased(work, walk_code_address(walk))))
		return LUAJIT_CALLER_UNREADABLE;
	if (phase == LUAJIT_IS_OUTER || (!work->link && luajit_is_unlinked(work)) ||
	    work->base == luajit_bottom(work))
		return LUAJIT_CALLER_NATIVE;
	work->kind = LUAJIT_FRAME_HIDDEN;
	if (!work->link)
		luajit_read_function(work, collection);
	if (phase == LUAJIT_TAKES_CALLBACK && work->kind != LUAJIT_FRAME_LUA)
		return LUAJIT_CALLER_NATIVE;
	if (work->kind == LUAJIT_FRAME_UNREADABLE &&
	    place == LUAJIT_PLACE(LUAJIT_BASE_RBP, LUAJIT_RUNS))
		luajit_find_pushed_link(work);
	/* Some closures of C functions are no constants of a trace, and have no bytecode. */
	if (work->kind == LUAJIT_FRAME_UNREADABLE && work->trace_base && !work->closure)
		work->kind = LUAJIT_FRAME_HIDDEN;
	return work->kind == LUAJIT_FRAME_UNREADABLE ? LUAJIT_CALLER_UNREADABLE
						     : LUAJIT_CALLER_IN_GROUP;
}

/* Begins to identify the frame that was read last. Returns its line. */
static __always_inline __u32 luajit_describe_frame(struct luajit_work *work)
{
	/* All that is known of a trace's innermost frame is where the trace has entered it. */
	if (work->entry_pc)
		work->pc = luajit_owns_pc(work, work->entry_pc) ? work->entry_pc : work->bytecode;
	work->entry_pc = 0;
	luajit_describe_callee(work);
	return work->kind == LUAJIT_FRAME_LUA ? luajit_line(work) : 0;
}

/* Adds the frame that was read last, and reads its caller. Returns an enum luajit_caller. */
static __always_inline int luajit_add_frame(struct walk *walk, struct luajit_work *work,
					    struct collection *collection,
					    const struct attachment *attachment)
{
	bool is_shown = work->kind != LUAJIT_FRAME_HIDDEN && work->base <= work->certain_base;
	__u64 bytecode = work->kind == LUAJIT_FRAME_LUA ? work->bytecode : 0;
	__u32 line = is_shown ? luajit_describe_frame(work) : 0;
	int caller = luajit_leave_frame(work, collection);

	if (caller != LUAJIT_CALLER_IN_GROUP || work->kind != LUAJIT_FRAME_LUA)
		work->pc = 0;
	if (!is_shown || caller == LUAJIT_CALLER_UNREADABLE)
		return caller;
	/* A recursive call has the tag of the frame before. */
	if (!work->pc || work->pc != work->tagged_call || bytecode != work->tagged_bytecode) {
		if (!luajit_identify(work, collection, attachment))
			return caller;
		work->tagged_call = work->pc;
		work->tagged_bytecode = bytecode;
	}
	walk_push(walk, work->shared.tag, collection->attachment_module,
		  frame_flags(RUNTIME_NUMBER_luajit, line));
	return caller;
}

/* The outermost C frame of a coroutine has all the frames that are left. */
static __always_inline void luajit_end_group(struct walk *walk, struct luajit_work *work,
					     int caller, bool had_frames)
{
	if (caller == LUAJIT_CALLER_UNREADABLE)
		walk_mark_incomplete(walk, UNREADABLE_luajit_frame);
	else if (had_frames && !work->outer_c_frame && work->base != luajit_bottom(work))
		walk_mark_incomplete(walk, UNREADABLE_luajit_group);
	else if (work->base)
		luajit_set_bookmark(work);
}

/* Sets `frame_end`, or clears it for other code. Returns as luajit_begin_group() does. */
static __always_inline int luajit_enter_native_frame(struct scratch *scratch,
						     struct luajit_work *work,
						     struct collection *collection,
						     const struct attachment *attachment)
{
	struct walk *walk = walk_of(scratch);
	int place, caller;

	work->frame_end = work->trace_base = work->pc = work->link = work->entry_pc = 0;
	work->certain_base = ~0ULL;
	place = luajit_find_native_frame(scratch, work, attachment);
	if (!place && (walk->role & 0xffff) == LUAJIT_ROLE_INTERPRETER && !collection->is_native)
		walk_mark_incomplete(walk, walk->rule.arg ? UNREADABLE_luajit_entry
							  : STACKD_END_RUNTIME_NOT_READY);
	if (!place || LUAJIT_PLACE_PHASE(place) == LUAJIT_IS_HELPER || collection->is_native)
		return LUAJIT_CALLER_NATIVE;
	/* A walk ahead has come upon what an earlier call has left, which must set no bookmark. */
	if (scratch->walks_ahead && collection->has_resumed && !work->saved_base &&
	    work->coroutine.c_frame) {
		/* One without frames may also be real, and unlinked by an error. */
		if (LUAJIT_PLACE_PHASE(place) != LUAJIT_IS_OUTER)
			walk->end = STACKD_END_BAD_FRAME;
		return LUAJIT_CALLER_NATIVE;
	}
	caller = luajit_begin_group(scratch, work, collection, place);
	if (caller != LUAJIT_CALLER_IN_GROUP)
		luajit_end_group(walk, work, caller, false);
	return caller;
}

/* A trace's native frame is not recorded: its Lua frames take its place. */
static __always_inline void luajit_leave_native_frame(struct walk *walk, struct luajit_work *work)
{
	if ((walk->role & 0xffff) == LUAJIT_ROLE_INTERPRETER)
		walk_push(walk, walk->pc, walk->module, walk->flags);
	if (walk->end == WALK_RUNNING &&
	    walk_load(walk, work->frame_end + ARCH_RA_OFFSET, &work->found))
		walk_advance(walk, work->found, work->frame_end, FRAME_RETURN);
}

GLOBAL_SUBPROG int luajit_live_step(struct scratch *scratch, struct collection *collection,
				    const struct attachment *attachment)
{
	struct walk *walk = walk_of(scratch);
	int caller = LUAJIT_CALLER_IN_GROUP;
	struct luajit_work *work;

	if (!scratch || !collection || !attachment)
		return false;
	work = luajit_work_of(collection, attachment);
	if (!work)
		return false;
	if (collect_part(collection)->state != LUAJIT_IN_GROUP) {
		if (!work->searched)
			caller = luajit_enter_native_frame(scratch, work, collection, attachment);
		if (!work->frame_end)
			return (walk->role & 0xffff) == LUAJIT_ROLE_GENERATED &&
			       luajit_unwind_foreign(scratch, work);
		/* A walk ahead that has guessed this frame wants the fp from the first step on. */
		if (!luajit_restore_fp(walk, work))
			return true;
	}
	if (caller == LUAJIT_CALLER_IN_GROUP) {
		collect_part(collection)->state = LUAJIT_IN_GROUP;
#pragma clang loop unroll(disable)
		for (int i = 0; i < LUAJIT_FRAMES_A_STEP && caller == LUAJIT_CALLER_IN_GROUP &&
				walk->end == WALK_RUNNING;
		     i++)
			caller = luajit_add_frame(walk, work, collection, attachment);
		if (caller == LUAJIT_CALLER_IN_GROUP)
			return true;
		luajit_end_group(walk, work, caller, true);
	}
	collect_part(collection)->state = LUAJIT_BETWEEN_GROUPS;
	luajit_leave_native_frame(walk, work);
	return true;
}
