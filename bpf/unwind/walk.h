/*
 * The walker, for both BPF and the host. A walk is walk_begin(), walk_kernel_frame() for each
 * kernel frame, walk_step() until `end` changes, walk_stop_at_depth(), walk_find_root() of
 * roots.h, and walk_finish(). environment.h declares what its user must define.
 *
 * All state is in `struct walk`, and none in the loop's variables: Linux 6.1 verifies a bpf_loop()
 * callback once and removes the branches that look dead in the first round.
 */
#pragma once

#include "bpf/abi/hash.h"
#include "bpf/unwind/stacks.h"
#include ARCH_FILE(return.h)

/* Not every step of a runtime records a frame. */
#define WALK_MAX_STEPS (2 * (WALK_MAX_FRAMES + WALK_MAX_SKIP))

/* Signal stacks and coroutines make sp jump down a few times. More jumps mean a cycle. */
#define WALK_MAX_SWITCHES 16

/* A frame pointer further from sp than this is taken for data. */
#define WALK_MAX_GUESSED_FRAME (8 << 20)

/* Values of `context`. Any other is the address of a signal context. */
#define WALK_CONTEXT_NONE 0
#define WALK_CONTEXT_START 1
#define WALK_CONTEXT_LINK 2 /* a runtime has saved the link register, and no other */

WALK_INLINE void walk_begin(struct walk *walk)
{
	walk->pc = walk->start.regs[ARCH_REG_PC];
	walk->sp = walk->start.regs[ARCH_REG_SP];
	walk->fp = walk->start.regs[ARCH_REG_FP];
	walk->context = WALK_CONTEXT_START;
	walk->last_context = WALK_CONTEXT_NONE;
	walk->flags = walk->start.flags & START_AFTER_INSTRUCTION ? FRAME_RETURN : 0;
	walk->end = WALK_RUNNING;
	walk->skip = walk->limits.skip;
	walk->frame_count = 0;
	walk->switches = 0;
	walk->overrun = WALK_STOPS_AT_DEPTH;
	walk->incomplete_reason = STACKD_END_COMPLETE;
	walk->missing_frames = 0;
	walk->leaf_cfa = walk->leaf_return = 0;
	hash_begin(walk->hash, walk->limits.key);
}

/* Lets the walk go on, but not count as complete. The first reason stays. */
WALK_INLINE void walk_mark_incomplete(struct walk *walk, __u32 reason)
{
	if (walk->incomplete_reason == STACKD_END_COMPLETE)
		walk->incomplete_reason = reason;
}

/*
 * Says whether the stack would lack frames of a runtime if the walk met no more of its code. Unlike
 * with walk_mark_incomplete(), a later step can clear this. If it stays, the runtime is unreadable.
 */
WALK_INLINE void walk_set_missing_frames(struct walk *walk, __u32 runtime, bool are_missing)
{
	walk->missing_frames =
		(walk->missing_frames & ~(1ULL << runtime)) | ((__u64)are_missing << runtime);
}

/* A walk that has all the frames that are wanted does not wait for what comes after them. */
WALK_INLINE void walk_stop_at_depth(struct walk *walk)
{
	if (walk->frame_count >= walk->limits.max_depth &&
	    walk->overrun == (walk->end > WALK_RUNNING ? WALK_STOPS_AT_DEPTH : WALK_HAS_OVERRUN))
		walk->end = STACKD_END_MAX_DEPTH;
}

/* What went wrong past a call's depth must not tell stacks apart. */
WALK_INLINE bool walk_failed_past_depth(const struct walk *walk)
{
	return walk->end != STACKD_END_COMPLETE && (walk->limits.mode & WALK_OWN_DEPTH) &&
	       walk->frame_count >= walk->limits.max_depth;
}

/* A return address of 0 says less about what went wrong than an earlier reason does. */
WALK_INLINE void walk_finish(struct walk *walk)
{
	if (walk->missing_frames && walk->incomplete_reason == STACKD_END_COMPLETE)
		walk->incomplete_reason = UNREADABLE_missing_frames;
	if (walk->end == WALK_RUNNING || walk_failed_past_depth(walk))
		walk->end = STACKD_END_MAX_DEPTH;
	else if (walk->end == STACKD_END_COMPLETE ||
		 (walk->end == STACKD_END_BAD_FRAME && !walk->pc &&
		  walk->incomplete_reason != STACKD_END_COMPLETE) ||
		 (walk->end == STACKD_END_NO_UNWIND_INFO &&
		  walk->incomplete_reason == STACKD_END_RUNTIME_UNSUPPORTED))
		walk->end = walk->incomplete_reason;
	hash_add(walk->hash, walk->limits.key, walk->frame_count ^ walk->start.labels_hash,
		 ~((__u64)walk->limits.mode << 32 | walk->end));
}

/* For a frame that there is no room for. */
WALK_INLINE void walk_overflow(struct walk *walk)
{
	if (walk->overrun)
		walk->overrun = WALK_HAS_OVERRUN;
	else
		walk->end = STACKD_END_MAX_DEPTH;
}

WALK_INLINE void walk_push(struct walk *walk, __u64 ip, __u32 module, __u32 flags)
{
	__u64 count = walk->frame_count;

	if (walk->skip) {
		walk->skip--;
		return;
	}
	if (count >= WALK_MAX_FRAMES || count >= walk->limits.max_depth) {
		walk_overflow(walk);
		return;
	}
	ELEMENT(walk->frames, count) = (struct walk_frame){ip, module, flags};
	walk->frame_count = count + 1;
	hash_add(walk->hash, walk->limits.key, ip, (__u64)flags << 32 | module);
}

WALK_INLINE void walk_kernel_frame(struct walk *walk, __u64 index)
{
	if (index < WALK_MAX_KERNEL)
		walk_push(walk, ELEMENT(walk->start.kernel, index), 0,
			  index ? FRAME_KERNEL | FRAME_RETURN : FRAME_KERNEL);
}

/* A call can be its function's last instruction, so a return address is looked up one back. */
WALK_INLINE __u64 walk_code_address(const struct walk *walk)
{
	return walk->pc - (walk->flags & FRAME_RETURN ? 1 : 0);
}

WALK_INLINE bool walk_load(struct walk *walk, __u64 address, __u64 *out)
{
	if (walk_read(walk, address, out))
		return true;
	walk->end = STACKD_END_STACK_UNREADABLE;
	return false;
}

WALK_INLINE bool walk_restore_fp(struct walk *walk, __u64 cfa)
{
	__s64 offset = walk->rule.fp_offset;

	if (offset == RULE_FP_UNCHANGED)
		return true;
	return walk_load(walk, offset == RULE_FP_AT_FP ? walk->fp : cfa + offset, &walk->fp);
}

/* Reads upwards, the saved fp first, so that one copy of the stack serves both. */
WALK_INLINE bool walk_load_return(struct walk *walk, __u64 cfa, __u64 *pc)
{
	return (!arch_saves_fp(walk->rule) ||
		walk_load(walk, arch_fp_slot(walk->rule, cfa, walk->fp), &walk->fp)) &&
	       walk_load(walk, arch_return_slot(walk->rule, cfa), pc);
}

/*
 * Only the leaf and a frame that a signal interrupted have registers beyond pc, sp and fp. Their
 * callers share those that are marked with RULE_ARG_KEPT.
 */
WALK_INLINE bool walk_register(struct walk *walk, __u64 reg, __u64 *out)
{
	__u64 context = walk->context ?: reg & RULE_ARG_KEPT ? walk->last_context : 0;

	reg &= ~RULE_ARG_KEPT;
	if (context == WALK_CONTEXT_NONE || context == WALK_CONTEXT_LINK || reg >= ARCH_REG_COUNT) {
		walk->end = WALK_NEEDS_FULL;
		return false;
	}
	if (context != WALK_CONTEXT_START)
		return walk_load(walk, context + arch_signal_offset(reg), out);
	*out = ELEMENT(walk->start.regs, reg);
	return true;
}

/* The return address, by RULE_RA_REG. */
WALK_INLINE bool walk_link(struct walk *walk, __u64 *out)
{
	if (walk->context != WALK_CONTEXT_LINK)
		return walk_register(walk, walk->rule.arg, out);
	*out = walk->link;
	return true;
}

/* The return address of a function that has left it where its call put it. */
WALK_INLINE bool walk_entry_return(struct walk *walk, __u64 *out)
{
	return ARCH_RA_OFFSET ? walk_load(walk, walk->sp, out) : walk_link(walk, out);
}

/* Gives the current frame, to which a runtime's step has just advanced, its link register. */
WALK_INLINE void walk_set_link(struct walk *walk, __u64 link)
{
	walk->context = WALK_CONTEXT_LINK;
	walk->link = link;
}

/* Replaces a pc in the uretprobe trampoline by the original return address. */
GLOBAL_SUBPROG int walk_restore_return(struct walk *walk)
{
	if (!walk)
		return 0;
	for (__u32 i = 0; i < WALK_MAX_RETURNS && i < walk->start.return_count; i++) {
		if (walk->start.returns[i].slot == walk->sp + ARCH_RA_OFFSET) {
			walk->pc = arch_strip_return(walk, walk->start.returns[i].original);
			return 0;
		}
	}
	walk->end = STACKD_END_IN_PROBE;
	return 0;
}

/* Makes the caller the current frame. */
WALK_INLINE void walk_advance(struct walk *walk, __u64 pc, __u64 sp, __u32 flags)
{
	if (sp <= walk->sp && ++walk->switches > WALK_MAX_SWITCHES)
		walk->end = STACKD_END_BAD_FRAME;
	pc = arch_strip_return(walk, pc);
	if (walk->context != WALK_CONTEXT_NONE) {
		walk->last_context = walk->context;
		walk->leaf_cfa = sp;
		walk->leaf_return = pc;
	}
	walk->pc = pc;
	walk->sp = sp;
	walk->flags = flags;
	walk->context = WALK_CONTEXT_NONE;
	if (!pc && flags)
		walk->end =
			flags & FRAME_GUESSED ? STACKD_END_NO_UNWIND_INFO : STACKD_END_BAD_FRAME;
	else if (pc && pc == walk->start.trampoline)
		walk_restore_return(walk);
}

WALK_INLINE void walk_return(struct walk *walk, __u64 cfa, __u32 flags)
{
	__u64 pc;

	if (walk_load_return(walk, cfa, &pc))
		walk_advance(walk, pc, cfa, flags);
}

/* For code without CFI: takes fp to point at a frame record, the saved fp and return address. */
WALK_INLINE void walk_guess(struct walk *walk)
{
	__u64 record = walk->fp, pc;

	if (record - walk->sp < WALK_MAX_GUESSED_FRAME && record % sizeof(__u64) == 0 &&
	    walk_read(walk, record, &walk->fp) && walk_read(walk, record + sizeof(__u64), &pc))
		walk_advance(walk, pc, record + 2 * sizeof(__u64), FRAME_RETURN | FRAME_GUESSED);
	else
		walk->end = STACKD_END_NO_UNWIND_INFO;
}

WALK_INLINE void walk_signal_frame(struct walk *walk)
{
	__u64 context = walk->sp, pc, sp;

	if (walk_is_at_spent_signal(walk)) {
		walk->end = STACKD_END_COMPLETE;
		return;
	}
	if (walk_load(walk, context + arch_signal_offset(ARCH_REG_FP), &walk->fp) &&
	    walk_load(walk, context + arch_signal_offset(ARCH_REG_SP), &sp) &&
	    walk_load(walk, context + arch_signal_offset(ARCH_REG_PC), &pc)) {
		walk_advance(walk, pc, sp, 0);
		walk->context = context;
	}
}

/* Every rule but the two that nearly all frames have. */
GLOBAL_SUBPROG int walk_apply_rare(WALK_HOLDER *holder)
{
	struct walk *walk = walk_of(holder);
	__u64 value, cfa;

	if (!walk)
		return 0;
	cfa = walk->rule.cfa_offset;
	switch (walk->rule.kind) {
	case RULE_NONE:
		walk_guess(walk);
		return 0;
	case RULE_REG:
		if (!walk_register(walk, walk->rule.arg, &value))
			return 0;
		cfa += value;
		break;
	case RULE_SP_DEREF:
	case RULE_FP_DEREF:
		cfa += walk->rule.kind == RULE_SP_DEREF ? walk->sp : walk->fp;
		if (!walk_load(walk, cfa, &value))
			return 0;
		cfa = value + walk->rule.arg;
		break;
	case RULE_PLT:
		cfa += walk->sp + ((walk->pc & 15) >= walk->rule.arg ? sizeof(__u64) : 0);
		break;
	case RULE_RA_REG:
		cfa += walk->sp;
		if (walk_link(walk, &value) && walk_restore_fp(walk, cfa))
			walk_advance(walk, value, cfa, FRAME_RETURN);
		return 0;
	case RULE_SIGNAL:
		walk_signal_frame(walk);
		return 0;
	case RULE_CLONE:
		if (!walk_register(walk, 0, &value))
			return 0;
		if (!value)
			walk->end = STACKD_END_COMPLETE;
		else if (walk_entry_return(walk, &value))
			walk_advance(walk, value, walk->sp + cfa, FRAME_RETURN);
		return 0;
	case RULE_END:
		walk->end = STACKD_END_COMPLETE;
		return 0;
	case RULE_SWITCH:
		walk->end = UNREADABLE_python_greenlet_switch;
		return 0;
	default:
		walk->end = WALK_NEEDS_FULL;
		return 0;
	}
	walk_return(walk, cfa, FRAME_RETURN);
	return 0;
}

WALK_INLINE void walk_apply(struct walk *walk)
{
	__u64 cfa = walk->rule.cfa_offset;

	if (walk->rule.kind == RULE_SP) {
		cfa += walk->sp;
	} else if (walk->rule.kind == RULE_FP) {
		cfa += walk->fp;
	} else {
		walk_apply_rare(holder_of(walk));
		return;
	}
	walk_return(walk, cfa, FRAME_RETURN);
}

/* Records the frame at which walk_find() ended the walk, if it is one. */
GLOBAL_SUBPROG int walk_last_frame(struct walk *walk)
{
	if (!walk || walk->end > WALK_RUNNING)
		return 0;
	walk->unfound_frame = walk->frame_count;
	/* An interrupted pc is always a frame. A return address in no mapping is not. */
	if (walk->end != STACKD_END_NO_MAPPING || walk->context != WALK_CONTEXT_NONE)
		walk_push(walk, walk->pc, walk->module, walk->flags);
	else if (walk->flags & FRAME_GUESSED)
		walk->end = STACKD_END_NO_UNWIND_INFO;
	return 0;
}

/* Records the current frame, whose code has been found. Returns whether to apply its rule. */
WALK_INLINE bool walk_record_found(struct walk *walk)
{
	__u32 flags;

	if (walk->flags & FRAME_GUESSED)
		arch_mend_guess(walk);
	if (walk->role && walk_runtime(walk))
		return false;
	flags = walk->flags;
	/* The kernel pushed this return address, so no call comes before it. */
	if (walk->rule.kind == RULE_SIGNAL && walk->context == WALK_CONTEXT_NONE)
		flags &= ~FRAME_RETURN;
	walk_push(walk, walk->pc, walk->module, flags);
	return walk->end == WALK_RUNNING;
}

WALK_INLINE bool walk_record(struct walk *walk)
{
	walk_find(walk, walk_code_address(walk));
	if (walk->end == WALK_RUNNING)
		return walk_record_found(walk);
	walk_last_frame(walk);
	return false;
}

WALK_INLINE void walk_step(struct walk *walk)
{
	if (walk_record(walk))
		walk_apply(walk);
}
