/*
 * A call leaves the return address in x30, and nothing says when a blob has stored it. But the code
 * from the pc on shows that. It is followed, past conditional branches, to the first of these:
 *
 *	stp x29, x30, [sp...]		the frame is yet to be built
 *	ldp x29, x30, [sp...]		this is where its record is
 *	ret, or a jump out of the blob	it has been removed, or there never was one
 *
 * What the code does to sp on the way gives the caller's. In an nmethod a call ends the
 * search, since it may never return.
 */
#pragma once

#include "bpf/runtimes/hotspot/callers.h"

/* With any but the first two, `ahead.sp` is the caller's. */
enum hotspot_finding {
	HOTSPOT_GO_ON,
	HOTSPOT_UNCLEAR,
	HOTSPOT_UNBUILT,
	HOTSPOT_REMOVED,
	HOTSPOT_STORED,
	HOTSPOT_PUSHED, /* as C1 unwinds an exception: x30 and x0, with fp unchanged */
};

/* In instructions. An epilogue is short, but stubs restore all registers before theirs. */
#define HOTSPOT_BODY_REACH 12
#define HOTSPOT_REACH 96

#define HOTSPOT_PUSH_LINK 0xa9bf03fe /* stp x30, x0, [sp, #-16]! */
#define HOTSPOT_POP_LINK 0xa8c103fe

#define HOTSPOT_BIT(code, bit) ((code) >> (bit) & 1)
#define HOTSPOT_SIGNED(code, low, width) \
	((__s64)((__u64)(code) << (64 - (low) - (width))) >> (64 - (width)))

static __always_inline bool hotspot_in_method(const struct hotspot_lookahead *ahead)
{
	return ahead->code <= HOTSPOT_IN_PROLOGUE;
}

/* An adapter has no frame. It makes records only around calls, and may have pushed more before. */
static __always_inline enum hotspot_finding hotspot_pass_record(struct hotspot_lookahead *ahead,
								bool loads)
{
	if (loads && !ahead->has_saved)
		ahead->record = ahead->sp;
	ahead->has_saved = !loads;
	ahead->sp += loads ? HOTSPOT_RECORD : -HOTSPOT_RECORD;
	return HOTSPOT_GO_ON;
}

/* `ldp` or `stp` at sp. */
static __always_inline enum hotspot_finding hotspot_follow_pair(struct hotspot_step *step,
								__u32 code)
{
	struct hotspot_lookahead *ahead = &step->machine.ahead;
	bool loads = HOTSPOT_BIT(code, 22), moves = HOTSPOT_BIT(code, 23);
	__u64 offset = HOTSPOT_SIGNED(code, 15, 7) * (4 << (code >> (31 - HOTSPOT_BIT(code, 26))));
	__u64 cfa = ahead->sp + HOTSPOT_BIT(code, 24) * offset + HOTSPOT_RECORD;

	if (code == HOTSPOT_PUSH_LINK || code == HOTSPOT_POP_LINK) {
		ahead->sp = cfa;
		return loads ? HOTSPOT_PUSHED : HOTSPOT_UNBUILT;
	}
	/* C2 also keeps values in x29 and x30, and spills them. */
	if ((code & 0xc4007c1f) != 0x8000781d ||
	    (hotspot_in_method(ahead) && !moves &&
	     offset + HOTSPOT_RECORD != step->blob.frame_size)) {
		ahead->sp += moves * offset;
		if (loads && !HOTSPOT_BIT(code, 26) &&
		    ((code & 31) == A64_LR || (code >> 10 & 31) == A64_LR))
			ahead->link_is_lost = true;
		return HOTSPOT_GO_ON;
	}
	if (ahead->code == HOTSPOT_IN_ADAPTER)
		return hotspot_pass_record(ahead, loads);
	/*
	 * A barrier of the garbage collector pushes a frame record within the frame. The check for
	 * the reserved pages of the stack makes one after the frame is gone, and after a `b.lo`.
	 */
	if (!loads && ahead->code == HOTSPOT_IN_BODY &&
	    (ahead->previous & 0xff00001f) != 0x54000003)
		return HOTSPOT_UNCLEAR;
	ahead->sp = cfa;
	return loads ? HOTSPOT_STORED : HOTSPOT_UNBUILT;
}

/* `add sp, ...` or `sub sp, ...`. An sp that is not known is 0. */
static __always_inline enum hotspot_finding hotspot_follow_sum(struct hotspot_step *step,
							       __u32 code)
{
	struct hotspot_lookahead *ahead = &step->machine.ahead;
	__u64 size = (__u64)(code >> 10 & 0xfff) << 12 * HOTSPOT_BIT(code, 22);
	bool subtracts = HOTSPOT_BIT(code, 30), is_constant = HOTSPOT_BIT(code, 28);
	__u32 source = code >> 5 & 31;

	/* A large frame, or a native method's, is made and removed apart from its record. */
	if (source == A64_SP &&
	    ahead->code == (subtracts ? HOTSPOT_IN_PROLOGUE : HOTSPOT_IN_BODY) &&
	    (is_constant ? size + HOTSPOT_RECORD == step->blob.frame_size
			 : step->blob.frame_size > 0xfff)) {
		ahead->sp += subtracts ? HOTSPOT_RECORD : step->blob.frame_size;
		return HOTSPOT_STORED;
	}
	if (!is_constant || (source != A64_SP && source != A64_FP))
		ahead->sp = 0;
	else
		ahead->sp = (source == A64_SP ? ahead->sp : ahead->fp) + (subtracts ? -size : size);
	return HOTSPOT_GO_ON;
}

/* `br` */
static __always_inline enum hotspot_finding hotspot_follow_jump(struct hotspot_step *step)
{
	struct hotspot_lookahead *ahead = &step->machine.ahead;

	/* After `adrp` and `add` it goes to a far stub. */
	if ((ahead->previous & 0xffc00000) == 0x91000000)
		return HOTSPOT_REMOVED;
	/* After a sum of registers it goes into an unrolled loop. */
	if (hotspot_in_method(ahead) || (ahead->previous & 0x1f000000) == 0x0b000000)
		return HOTSPOT_UNCLEAR;
	/* An adapter leaves the arguments that it has moved on the stack. */
	if (ahead->code == HOTSPOT_IN_ADAPTER &&
	    step->machine.sender_sp - ahead->top < HOTSPOT_MAX_STUB_FRAME)
		ahead->sp = step->machine.sender_sp;
	return HOTSPOT_REMOVED;
}

static __always_inline enum hotspot_finding hotspot_look_at_instruction(struct hotspot_step *step,
									__u32 code)
{
	struct hotspot_lookahead *ahead = &step->machine.ahead;

	/* After a trap there can be data. */
	if (code >> 24 == 0xd4 || !(code >> 16))
		return HOTSPOT_UNCLEAR;
	if (hotspot_is_call(code)) {
		ahead->link_is_lost |= !ahead->has_saved;
		return hotspot_in_method(ahead) ? HOTSPOT_UNCLEAR : HOTSPOT_GO_ON;
	}
	if (code == HOTSPOT_RET)
		return HOTSPOT_REMOVED;
	if ((code & 0xfffffc1f) == 0xd61f0000)
		return hotspot_follow_jump(step);
	if ((code & 0xfc000000) == 0x14000000) { /* b */
		ahead->pc += (HOTSPOT_SIGNED(code, 0, 26) - 1) * HOTSPOT_INSTRUCTION;
		return hotspot_in_blob(step, ahead->pc) ? HOTSPOT_GO_ON : HOTSPOT_REMOVED;
	}
	if (code == HOTSPOT_SET_FP && !hotspot_in_method(ahead))
		ahead->fp = ahead->sp;
	if (code == HOTSPOT_SET_FP && ahead->code == HOTSPOT_IN_STUB) {
		ahead->sp += HOTSPOT_RECORD;
		return HOTSPOT_STORED;
	}
	if (code == ahead->set_sender && ahead->code == HOTSPOT_IN_ADAPTER)
		return HOTSPOT_UNBUILT;
	if ((code & 0x3a0003e0) == 0x280003e0)
		return hotspot_follow_pair(step, code);
	if ((code & 0xbf80001f) == 0x9100001f || (code & 0xbfe0001f) == 0x8b20001f)
		return hotspot_follow_sum(step, code);

	if ((code & 0x3b2007e0) == 0x380007e0) /* a load or store that moves sp */
		ahead->sp += HOTSPOT_SIGNED(code, 12, 9);
	else if ((code & 0xbe8003e0) == 0x0c8003e0 || (code & 0xff80001f) == 0x9200001f)
		ahead->sp = 0; /* the same for vectors, and `and sp, ...` */
	if ((code & 0x0400001f) == A64_LR)
		ahead->link_is_lost = true;
	return HOTSPOT_GO_ON;
}

LOOP_CALLBACK_ON(hotspot_take_instruction, struct hotspot_step *step)
{
	struct hotspot_lookahead *ahead = &step->machine.ahead;
	__u32 code = walk_code_bytes(ahead->pc);

	if (ahead->sp - ahead->top < HOTSPOT_MAX_STUB_FRAME)
		ahead->top = ahead->sp;
	ahead->pc += HOTSPOT_INSTRUCTION;
	ahead->finding = hotspot_look_at_instruction(step, code);
	ahead->previous = code;
	return ahead->finding != HOTSPOT_GO_ON;
}

/* Follows the code of the blob that was found last, and returns the finding. */
GLOBAL_SUBPROG int hotspot_look_ahead(const struct scratch *work, struct hotspot_step *step,
				      __u32 code)
{
	struct hotspot_lookahead *ahead;

	if (!work || !step)
		return HOTSPOT_UNCLEAR;
	ahead = &step->machine.ahead;
	ahead->pc = work->walk.pc;
	ahead->sp = ahead->top = work->walk.sp;
	ahead->fp = work->walk.fp;
	ahead->previous = walk_code_bytes(ahead->pc - HOTSPOT_INSTRUCTION);
	ahead->code = code;
	ahead->record = 0;
	ahead->has_saved = false;
	ahead->link_is_lost = !step->interrupted;
	bpf_loop(code == HOTSPOT_IN_BODY ? HOTSPOT_BODY_REACH : HOTSPOT_REACH,
		 hotspot_take_instruction, &step, 0);
	return ahead->finding == HOTSPOT_GO_ON ? HOTSPOT_UNCLEAR : ahead->finding;
}

/* Sets `caller` by a finding that is clear. Returns whether that could be done. */
static __always_inline bool hotspot_unwind_as_found(struct scratch *work, struct hotspot_step *step,
						    const struct hotspot_vm *vm)
{
	const struct hotspot_lookahead *ahead = &step->machine.ahead;

	if (ahead->sp - work->walk.sp > WALK_MAX_GUESSED_FRAME)
		return false;
	hotspot_set_caller(step, step->machine.link, 0, work->walk.fp);
	if (ahead->finding == HOTSPOT_STORED)
		hotspot_return_at(work, step, vm, ahead->sp, true);
	else if (ahead->finding == HOTSPOT_PUSHED)
		step->caller.pc = hotspot_return_address(work, ahead->sp - HOTSPOT_RECORD);
	else if (ahead->record)
		hotspot_return_at(work, step, vm, ahead->record + HOTSPOT_RECORD, true);
	else if (ahead->link_is_lost)
		return false;
	step->caller.sp = ahead->sp;
	return true;
}
