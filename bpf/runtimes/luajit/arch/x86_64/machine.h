/*
 * Finds a native frame's C frame and innermost Lua frame. See src/vm_x64.dasc, src/lj_asm_x86.h and
 * src/lj_ccallback.c in LuaJIT.
 */
#pragma once

#include "bpf/runtimes/luajit/frames.h"
#include "bpf/runtimes/luajit/traces.h"
#include "bpf/unwind/walk.h"

/* Offsets in a C frame. */
#define LUAJIT_C_FRAME_RESULTS 8
#define LUAJIT_C_FRAME_COROUTINE 16
#define LUAJIT_C_FRAME_PC 24
#define LUAJIT_C_FRAME_OUTER 32

/* Below it are at most a trace's 1 KiB of spills, and the registers that an exit has saved. */
#define LUAJIT_C_FRAME_TRIES 96
#define LUAJIT_MAX_C_FRAME_DISTANCE (1 << 30) /* to the next of its coroutine */

/* A trace begins by storing its number: mov dword [r14 + offset], number. */
#define LUAJIT_STORE_NUMBER 0x86c741ULL
#define LUAJIT_STORE_SIZE 11
#define LUAJIT_SEARCH_PIECE 16
#define LUAJIT_MAX_HEAD 1024 /* what comes before that store */
#define LUAJIT_MAX_TRACE 65536

/* From luajit_find_native_frame(), in place of a place. */
#define LUAJIT_IN_TRACE 0x100

struct luajit_search {
	struct scratch *scratch;
	struct luajit_work *work;
};

static __always_inline bool luajit_read_coroutine(struct luajit_work *work)
{
	if (!read_user(&work->coroutine, sizeof(work->coroutine), work->coroutine_address) ||
	    work->coroutine.type != LUAJIT_COROUTINE)
		return false;
	luajit_find_saved_base(work);
	return true;
}

/*
 * Tries the next place on the stack for the C frame of a trace, and sets `found`. What earlier
 * calls have left there is not in the coroutine's chain.
 */
LOOP_CALLBACK(luajit_find_c_frame, const struct luajit_search *loop)
{
	struct luajit_work *work = loop->work;
	struct walk *walk = walk_of(loop->scratch);

	work->c_frame = ((walk->sp + 15) & -16ULL) + index * 16ULL;
	if (!walk_read(walk, work->c_frame + LUAJIT_C_FRAME_COROUTINE, &work->coroutine_address))
		return true;
	/* Reading at a word that is no pointer is slow, so the link of the chain must fit first. */
	if (!walk_read(walk, work->c_frame + LUAJIT_C_FRAME_OUTER, &work->cursor))
		return true;
	if (work->cursor && work->cursor - work->c_frame > LUAJIT_MAX_C_FRAME_DISTANCE)
		return false;
	/* A negative count is that of a protected call of C code, in which no trace runs. */
	if (!walk_read(walk, work->c_frame + LUAJIT_C_FRAME_RESULTS, &work->cursor) ||
	    (__s32)work->cursor < 0)
		return false;
	work->found = work->coroutine_address - WALK_PAGE_SIZE < LUAJIT_POINTER_BITS &&
		      work->coroutine_address % LUAJIT_SLOT == 0 && luajit_read_coroutine(work) &&
		      work->saved_base;
	return work->found;
}

/* Searches a piece of code for the store in `slot`, moves `cursor` by `step`, and sets `found`. */
LOOP_CALLBACK_ON(luajit_find_number, struct luajit_work *work)
{
	const __u8 *code = interpreter_view(&work->shared, INTERPRETER_KIND_FRAME, work->cursor,
					    LUAJIT_SEARCH_PIECE + LUAJIT_STORE_SIZE);

	work->cursor += work->step;
	for (int i = 0; code && i < LUAJIT_SEARCH_PIECE; i++) {
		if (LOAD_AT(__u64, code, i) << 8 == work->slot) {
			work->found = LOAD_AT(__u32, code, i + LUAJIT_STORE_SIZE - sizeof(__u32));
			return true;
		}
	}
	return !code;
}

/* Sets `trace` to the one at the pc, and returns whether there is one. */
static __always_inline bool luajit_find_trace(struct luajit_work *work, const struct walk *walk,
					      const struct luajit_info *info)
{
	__s32 state = (__s32)luajit_global(work, info->vm_state);
	bool is_caller = walk->flags & FRAME_RETURN;
	struct luajit_work *context = work;

	if (luajit_read_trace(work, info, state, walk_code_address(walk)))
		return true;
	/* The state is another only before the trace has set it, and in the garbage collector. */
	if (is_caller && state != LUAJIT_VM_COLLECTS)
		return false;
	work->slot = (LUAJIT_STORE_NUMBER | (__u64)(info->vm_state - info->dispatch) << 24) << 8;
	work->step = is_caller ? -LUAJIT_SEARCH_PIECE : LUAJIT_SEARCH_PIECE;
	work->cursor = walk->pc - (is_caller ? LUAJIT_SEARCH_PIECE : 0);
	work->found = 0;
	bpf_loop((is_caller ? LUAJIT_MAX_TRACE : LUAJIT_MAX_HEAD) / LUAJIT_SEARCH_PIECE,
		 luajit_find_number, &context, 0);
	return luajit_read_trace(work, info, work->found, walk_code_address(walk));
}

/* After a trace has stored the base for the one that it links to, it only frees its spills. */
static __always_inline bool luajit_has_rebased(const struct luajit_work *work, __u64 pc)
{
	const struct luajit_trace *trace = &work->trace;
	const __u64 store_and_jump = 12, shortest_add = 4;

	return trace->link && trace->link_type != LUAJIT_STITCHED && !trace->loop_offset &&
	       trace->code + trace->code_size - pc <
		       store_and_jump + (trace->stack_size ? shortest_add : 0);
}

/* An exit pushes its number in two signed bytes, each followed by a jump. */
static __always_inline bool luajit_is_exit_stub(struct walk *walk, struct luajit_work *work)
{
	__u8 opcode = walk_code_bytes(walk->pc);

	return !(walk->flags & FRAME_RETURN) &&
	       (opcode == 0x6a ||
		((opcode == 0xeb || opcode == 0xe9) && walk_read(walk, walk->sp, &work->found) &&
		 work->found + 128 < 256));
}

/* The stubs of callbacks share a page, which begins with their target. They push rbp on the way. */
static __always_inline bool luajit_leaves_callback_stub(struct luajit_work *work,
							const struct walk *walk,
							const struct attachment *attachment)
{
	const struct runtime_range *interpreter = &attachment->info.ranges[0];
	__u64 target = read_user_word(walk->pc & -(__u64)WALK_PAGE_SIZE);
	__u8 opcode = walk_code_bytes(walk->pc);

	if (target - attachment->bias - interpreter->start >= interpreter->size)
		return false;
	work->c_frame = 0;
	work->frame_end = walk->sp + (opcode == 0xb0 || opcode == 0xeb || opcode == 0x55 ? 8 : 16);
	return true;
}

/* The place for an instruction of the interpreter. Also sets `frame_end`. */
static __always_inline __u32 luajit_find_place(struct luajit_work *work, const struct walk *walk,
					       const struct attachment *attachment)
{
	const struct luajit_info *info = (const void *)attachment->info.data;
	__u64 offset = walk->pc - attachment->bias - attachment->info.ranges[0].start;
	__u32 place = LUAJIT_USUAL_PLACE;

	if (walk->rule.kind == RULE_SP && walk->rule.arg) {
		work->frame_end = walk->sp + walk->rule.cfa_offset;
		return walk->rule.arg;
	}
	work->frame_end = walk->sp + LUAJIT_C_FRAME_SIZE;
	if (walk->context != WALK_CONTEXT_NONE)
		return 0;
	/* Without a branch, which the verifier would follow to the end for each call. */
#pragma clang loop unroll(disable)
	for (int i = 0; i < LUAJIT_MAX_CALLS; i++)
		place ^= (place ^ info->calls[i]) &
			 luajit_mask_if_equal(info->calls[i] >> 8, offset);
	return (__u8)place;
}

/* In a caller this gives the leaf's value, which only some callees have left alone. */
static __always_inline __u64 luajit_register(struct walk *walk, struct luajit_work *work, __u64 reg)
{
	__u64 context = walk->context ?: walk->last_context;

	if (reg == ARCH_REG_FP)
		return walk->fp;
	if (context <= WALK_CONTEXT_LINK)
		return ELEMENT(walk->start.regs, reg);
	return walk_read(walk, context + arch_signal_offset(reg), &work->found) ? work->found : 0;
}

static __always_inline __u64 luajit_find_base(struct walk *walk, struct luajit_work *work,
					      __u32 where)
{
	__u64 value;

	/* A coroutine that yields has cleared its chain. */
	if (where == LUAJIT_BASE_SAVED)
		return work->coroutine.c_frame ? work->saved_base : work->coroutine.base;
	value = luajit_register(walk, work,
				where == LUAJIT_BASE_RDX   ? X86_DX
				: where == LUAJIT_BASE_RBP ? X86_BP
				: where == LUAJIT_BASE_RCX ? X86_CX
							   : X86_BX);
	return where == LUAJIT_BASE_LOST ? 0 : where == LUAJIT_BASE_MINUS_RBX ? -value : value;
}

/* Sets `base`, and `pc` or `link`, for a place. A frame that has `link` is hidden. */
static __always_inline void luajit_read_place(struct walk *walk, struct luajit_work *work,
					      __u32 place)
{
	__u64 rbx;

	work->base = luajit_find_base(walk, work, LUAJIT_PLACE_BASE(place));
	rbx = luajit_register(walk, work, X86_BX);
	walk_read(walk, work->c_frame + LUAJIT_C_FRAME_PC, &work->saved_pc);
	switch (LUAJIT_PLACE_PHASE(place)) {
	case LUAJIT_RUNS:
		work->pc = rbx - LUAJIT_INSTRUCTION;
		break;
	case LUAJIT_RUNS_NEXT:
		work->pc = rbx;
		break;
	case LUAJIT_RUNS_SAVED:
		work->pc = work->saved_pc - LUAJIT_INSTRUCTION;
		break;
	case LUAJIT_LINK_RBX:
		work->link = rbx;
		break;
	case LUAJIT_LINK_RBX_FLIPPED:
		work->link = rbx ^ 1;
		break;
	case LUAJIT_LINK_SAVED:
		work->link = work->saved_pc;
		break;
	case LUAJIT_LINK_TO_C:
		work->link = rbx | LUAJIT_FROM_C;
		break;
	case LUAJIT_LINK_TO_PCALL:
		work->link = rbx | LUAJIT_FROM_PCALL;
		break;
	case LUAJIT_LINK_TO_CONTINUATION:
		work->link = rbx | LUAJIT_FROM_CONTINUATION;
		break;
	case LUAJIT_LINK_CONTINUED:
		work->link = walk->context == WALK_CONTEXT_NONE
				     ? read_user_word(work->base - LUAJIT_SLOT)
				     : (work->base - luajit_register(walk, work, X86_DX)) |
					       LUAJIT_FROM_CONTINUATION;
		break;
	default:
		break;
	}
}

/* Sets `c_frame` and reads its coroutine. Returns whether it could. */
static __always_inline bool luajit_open_c_frame(struct scratch *scratch, struct luajit_work *work,
						bool is_below_trace)
{
	struct luajit_search loop = {scratch, work};

	if (!is_below_trace)
		return walk_read(walk_of(scratch), work->c_frame + LUAJIT_C_FRAME_COROUTINE,
				 &work->coroutine_address) &&
		       luajit_read_coroutine(work);
	work->found = false;
	bpf_loop(LUAJIT_C_FRAME_TRIES, luajit_find_c_frame, &loop, 0);
	work->frame_end = work->found ? work->c_frame + LUAJIT_C_FRAME_SIZE : 0;
	return work->found;
}

#define LUAJIT_EXIT_PLACE LUAJIT_PLACE(LUAJIT_BASE_SAVED, LUAJIT_LEAVES_TRACE)
#define LUAJIT_HELPER_PLACE LUAJIT_PLACE(LUAJIT_BASE_LOST, LUAJIT_IS_HELPER)

/* As the next, for generated code. `is_open` says that there is a C frame not far above. */
static __always_inline __u32 luajit_find_generated(struct walk *walk, struct luajit_work *work,
						   const struct attachment *attachment,
						   bool is_open)
{
	const struct luajit_info *info = (const void *)attachment->info.data;

	work->trace_base = is_open ? luajit_global(work, info->trace_base) : 0;
	if (work->trace_base && luajit_find_trace(work, walk, info))
		return LUAJIT_IN_TRACE;
	if (work->trace_base && luajit_is_exit_stub(walk, work))
		return LUAJIT_EXIT_PLACE;
	work->frame_end = 0;
	return luajit_leaves_callback_stub(work, walk, attachment) ? LUAJIT_HELPER_PLACE : 0;
}

/*
 * Sets `frame_end`, which stays 0 for code that is not LuaJIT's. Returns LUAJIT_IN_TRACE with
 * `trace` set, or else the frame's place with what luajit_read_place() sets, or 0 if it has none.
 */
GLOBAL_SUBPROG int luajit_find_native_frame(struct scratch *scratch, struct luajit_work *work,
					    const struct attachment *attachment)
{
	struct walk *walk = walk_of(scratch);
	const struct luajit_info *info;
	__u32 place = LUAJIT_BELOW_TRACE;
	bool is_open;

	if (!scratch || !work || !attachment)
		return 0;
	info = (const void *)attachment->info.data;
	if ((walk->role & 0xffff) == LUAJIT_ROLE_INTERPRETER)
		place = luajit_find_place(work, walk, attachment);
	work->c_frame = work->frame_end - LUAJIT_C_FRAME_SIZE;
	if (place == LUAJIT_HELPER_PLACE)
		return LUAJIT_HELPER_PLACE;
	is_open = luajit_open_c_frame(scratch, work, place & LUAJIT_BELOW_TRACE);
	if (place == LUAJIT_BELOW_TRACE) {
		place = luajit_find_generated(walk, work, attachment, is_open);
		if (place != LUAJIT_EXIT_PLACE)
			return (int)place;
	}
	work->trace_base = 0;
	place &= ~LUAJIT_BELOW_TRACE;
	/* An entry stores its coroutine only after some instructions. */
	if (!is_open)
		return LUAJIT_PLACE_PHASE(place) == LUAJIT_IS_OUTER ||
				       LUAJIT_PLACE_PHASE(place) == LUAJIT_TAKES_CALLBACK
			       ? LUAJIT_HELPER_PLACE
			       : 0;
	if (place == LUAJIT_EXIT_PLACE)
		work->saved_base = luajit_global(work, info->trace_base) ?: work->saved_base;
	luajit_read_place(walk, work, place);
	return (int)place;
}

/* rbp is saved first, so a frame has it unless it has only its return address. */
static __always_inline bool luajit_restore_fp(struct walk *walk, const struct luajit_work *work)
{
	bool is_saved = work->frame_end - walk->sp > 8 &&
			(walk->rule.kind != RULE_SP || walk->rule.fp_offset != RULE_FP_UNCHANGED);

	return !is_saved || walk_load(walk, work->frame_end - 16, &walk->fp);
}
