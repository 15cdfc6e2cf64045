/*
 * Compiled code that was interrupted. Its frame is whole only between these:
 *
 *	[mov %eax, -N(%rsp)]				add $N, %rsp
 *	push %rbp		or  sub $N, %rsp	pop %rbp
 *	sub $N, %rsp		    mov %rbp, N(%rsp)	[a poll for safepoints]
 *	[an entry barrier]				ret
 *
 * The entry is overwritten when a method is retired, so only the code from the pc on is decoded.
 * See src/hotspot/cpu/x86/c1_MacroAssembler_x86.cpp and c2_MacroAssembler_x86.cpp in OpenJDK.
 */
#pragma once

#include "bpf/runtimes/hotspot/callers.h"

/* How much of a frame exists. */
enum hotspot_shape {
	HOTSPOT_WHOLE,
	HOTSPOT_NO_FRAME,
	HOTSPOT_FP_PUSHED,
	HOTSPOT_FP_UNSAVED, /* complete, except that fp is not saved yet */
	HOTSPOT_UNKNOWN,
};

#define HOTSPOT_MAX_BARRIER 18	/* from the last instruction that builds a frame to its body */
#define HOTSPOT_MAX_PROLOGUE 24 /* without the entry barrier */

/* The length of an instruction that an epilogue may have after it has removed the frame, or 0. */
GLOBAL_SUBPROG __u64 hotspot_poll_length(__u64 code)
{
	switch (code & 0xffffff) {
	case 0xa73b49: /* cmp N(%r15), %rsp */
	case 0x978b4d: /* mov N(%r15), %r10 */
		return 7;
	case 0x673b49: /* the same two with a short N */
	case 0x578b4d:
		return 4;
	case 0x028541: /* test %eax, (%r10) */
		return 3;
	case 0x7f8149: /* cmpq $0, N(%r15), for a pending exception */
		return 8;
	case 0x7f8349:
		return 5;
	default: /* ja, jne, and test %eax, N(%rip) */
		return (code & 0xfdff) == 0x850f || (__u16)code == 0x0585 ? 6 : 0;
	}
}

/* Returns HOTSPOT_WHOLE if the pc is not in an epilogue. */
static __always_inline enum hotspot_shape hotspot_epilogue_shape(struct hotspot_step *step,
								 __u64 pc)
{
	const __u64 test_poll = 0x47f641, jump_after_test = 0x7401;
	__u64 at = 0, start = pc, code = read_user_word(pc - 1);

	/* Follows the jump of `testb $1, N(%r15); je`, a native method's poll from JDK 25 on. */
	if (HOTSPOT_STARTS(code >> 8, test_poll, 3) &&
	    HOTSPOT_STARTS(code >> 40, jump_after_test, 2))
		pc += 7 + (__s8)(code >> 56);
	else if (HOTSPOT_STARTS(code, jump_after_test, 2))
		pc += 2 + (__s8)(code >> 16);
	if (pc != start)
		code = read_user_word(pc - 1);
	/* In two halves, since the second may be beyond the last page. */
	*(__u64 *)step->machine.code = code;
	read_user(step->machine.code + 8, sizeof(step->machine.code) - 8, pc + 7);
	if (step->machine.code[1] == X86_POP_RBP)
		return HOTSPOT_FP_PUSHED;
	/* This is how an exception is rethrown to the caller. */
	if (step->machine.code[0] == X86_POP_RBP && step->machine.code[1] == X86_JMP)
		return HOTSPOT_UNKNOWN;
	for (int i = 0; i < 2; i++)
		at += hotspot_poll_length(LOAD_AT(__u64, step->machine.code, 1 + wrap(at, 16)));
	return step->machine.code[1 + wrap(at, 16)] == X86_RET ? HOTSPOT_NO_FRAME : HOTSPOT_WHOLE;
}

static __always_inline enum hotspot_shape hotspot_prologue_shape(__u64 code, __u64 frame_size)
{
	const __u64 bang = 0x248489, sub_short = 0xec8348, sub_long = 0xec8148;
	const __u64 save_short = 0x246c8948, save_long = 0x24ac8948;
	__u64 size = HOTSPOT_STARTS(code, sub_short, 3) ? (__u8)(code >> 24) : (__u32)(code >> 24);

	if (HOTSPOT_STARTS(code, bang, 3) || (__u8)code == X86_PUSH_RBP)
		return HOTSPOT_NO_FRAME;
	if (HOTSPOT_STARTS(code, X86_MOV_RBP_RSP, 3))
		return HOTSPOT_FP_PUSHED;
	if (HOTSPOT_STARTS(code, sub_short, 3) || HOTSPOT_STARTS(code, sub_long, 3))
		return size + HOTSPOT_RECORD == frame_size ? HOTSPOT_FP_PUSHED : HOTSPOT_NO_FRAME;
	if (HOTSPOT_STARTS(code, save_short, 4) || HOTSPOT_STARTS(code, save_long, 4))
		return HOTSPOT_FP_UNSAVED;
	return HOTSPOT_UNKNOWN;
}

/* Returns an enum hotspot_shape. Sets `edge` to the offset that is recorded for the pc. */
GLOBAL_SUBPROG int hotspot_nmethod_shape(struct hotspot_step *step, const struct hotspot_vm *vm,
					 __u64 pc)
{
	__u64 body;
	int shape;

	if (!step || !vm)
		return HOTSPOT_WHOLE;
	step->edge = HOTSPOT_PROLOGUE;
	body = step->blob.code + hotspot_field(step, vm->blob.frame_complete);
	if (!step->blob.frame_size ||
	    pc <= hotspot_address(step, vm->blob.verified_entry, step->blob.code))
		return HOTSPOT_NO_FRAME;
	if (pc < body || pc - hotspot_field(step, vm->blob.osr_entry) < HOTSPOT_MAX_PROLOGUE) {
		shape = hotspot_prologue_shape(read_user_word(pc), step->blob.frame_size);
		if (shape != HOTSPOT_UNKNOWN)
			return shape;
		if (pc < body)
			return body - pc <= HOTSPOT_MAX_BARRIER ? HOTSPOT_WHOLE : HOTSPOT_NO_FRAME;
	}
	shape = hotspot_epilogue_shape(step, pc);
	step->edge = shape == HOTSPOT_WHOLE ? pc - step->blob.code : HOTSPOT_EPILOGUE;
	return shape;
}

static __always_inline bool hotspot_unwind_shape(struct scratch *work, struct hotspot_step *step,
						 const struct hotspot_vm *vm, __u32 shape)
{
	__u64 size;

	if (shape == HOTSPOT_UNKNOWN &&
	    hotspot_try(work, step, vm, work->walk.sp + HOTSPOT_WORD, 0))
		return true;
	size = shape == HOTSPOT_NO_FRAME    ? HOTSPOT_WORD
	       : shape == HOTSPOT_FP_PUSHED ? HOTSPOT_RECORD
					    : step->blob.frame_size;
	return size && hotspot_return_at(work, step, vm, work->walk.sp + size,
					 shape != HOTSPOT_NO_FRAME && shape != HOTSPOT_FP_UNSAVED);
}

/* Records the frame, and sets `is_whole` if it takes the blob's size for granted. */
GLOBAL_SUBPROG int hotspot_unwind_nmethod(struct scratch *work, struct hotspot_step *step,
					  const struct hotspot_vm *vm)
{
	int shape = HOTSPOT_WHOLE;
	__u64 pc;

	if (!work || !step || !vm)
		return false;
	pc = work->walk.pc;
	step->is_whole = false;
	if (!step->interrupted) {
		hotspot_push_caller(work, step, vm, pc, work->walk.sp);
	} else if (pc >= hotspot_address(step, vm->blob.stubs, step->blob.address)) {
		/* The method has called this, on the way to an interpreted callee. */
		return hotspot_try(work, step, vm, work->walk.sp + HOTSPOT_WORD, false);
	} else {
		shape = hotspot_nmethod_shape(step, vm, pc);
		hotspot_push_nmethod(work, step, vm, step->edge, 0);
	}
	step->is_whole = shape == HOTSPOT_WHOLE;
	/* Frames are aligned, so something has been pushed. */
	if (step->is_whole && (work->walk.sp + step->blob.frame_size) % ARCH_CFA_ALIGN)
		return false;
	return hotspot_unwind_shape(work, step, vm, shape);
}
