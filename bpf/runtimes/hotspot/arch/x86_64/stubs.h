/*
 * Blobs that are no methods. They follow several conventions, and most don't say which. See
 * src/hotspot/cpu/x86/stubGenerator_x86_64.cpp in OpenJDK.
 */
#pragma once

#include "bpf/runtimes/hotspot/arch/x86_64/adapters.h"
#include "bpf/runtimes/hotspot/interpreted.h"
#include "bpf/runtimes/hotspot/arch/x86_64/compiled.h"
#include "bpf/runtimes/hotspot/arch/x86_64/routines.h"

#define HOTSPOT_MAX_STUB_PUSHES 16 /* by a stub that has no frame pointer */

/* Compiled code mostly leaves fp at the last interpreted frame, and so does a stub without one. */
static __always_inline bool hotspot_is_interpreted(struct scratch *work,
						   const struct hotspot_vm *vm, __u64 fp)
{
	__u64 method = hotspot_stack_word(work, fp - HOTSPOT_SLOT_METHOD);
	__u64 header = read_user_word(method + vm->method.const_method);
	__u64 bytecode = hotspot_stack_word(work, fp - HOTSPOT_SLOT_BYTECODE);

	return header && bytecode - header - vm->method.const_method_size <= 0xffff;
}

GLOBAL_SUBPROG int hotspot_unwind_by_fp(struct scratch *work, struct hotspot_step *step,
					const struct hotspot_vm *vm, __u64 name)
{
	__u64 fp;

	if (!work || !step || !vm)
		return false;
	fp = work->walk.fp;
	if (fp - work->walk.sp > HOTSPOT_MAX_STUB_FRAME)
		return false;
	if (fp - work->walk.sp >= HOTSPOT_SLOT_BYTECODE && work->walk.pc != vm->call_stub_return &&
	    hotspot_is_interpreted(work, vm, fp))
		return false;
	if (hotspot_try(work, step, vm, fp + HOTSPOT_RECORD, true))
		return true;
	/* The entry barrier of nmethods has a marker below its return address. */
	if (step->caller.pc == (__u64)-1) {
		step->caller.sp += HOTSPOT_WORD;
		step->caller.pc = hotspot_stack_word(work, fp + HOTSPOT_RECORD);
		return hotspot_is_return(vm, step->caller.pc);
	}
	return hotspot_may_return_to_native(&work->walk, step, vm, name);
}

GLOBAL_SUBPROG int hotspot_unwind_by_sp(struct scratch *work, struct hotspot_step *step,
					const struct hotspot_vm *vm)
{
	__u64 code;

	if (!work || !step || !vm)
		return false;
	if (!step->interrupted)
		return hotspot_unwind_shape(work, step, vm, HOTSPOT_WHOLE);
	code = read_user_word(work->walk.pc);
	if (HOTSPOT_STARTS(code, X86_MOV_RBP_RSP, 3) || (__u8)code == X86_POP_RBP)
		return hotspot_unwind_shape(work, step, vm, HOTSPOT_FP_PUSHED) ||
		       hotspot_holds(&vm->library, step->caller.pc);
	if (hotspot_try(work, step, vm, work->walk.sp + HOTSPOT_WORD, false))
		return true;
	if ((__u8)code == X86_PUSH_RBP || (__u8)code == X86_RET)
		return hotspot_holds(&vm->library, step->caller.pc) ||
		       hotspot_holds(&vm->code_cache, step->caller.pc);
	return step->blob.frame_size &&
	       hotspot_try(work, step, vm, work->walk.sp + step->blob.frame_size, true);
}

/* The first return address is a guess, since a pushed register may hold one. */
GLOBAL_SUBPROG int hotspot_unwind_pushes(struct scratch *work, struct hotspot_step *step,
					 const struct hotspot_vm *vm)
{
	if (!work || !step || !vm || step->blob.frame_size)
		return false;
	step->guessed = FRAME_GUESSED;
#pragma clang loop unroll(disable)
	for (__u64 i = 1; i <= HOTSPOT_MAX_STUB_PUSHES; i++)
		if (hotspot_try(work, step, vm, work->walk.sp + (i + 1) * HOTSPOT_WORD, false))
			return true;
	return false;
}

/* `name` is the first word of the blob's name. */
static __always_inline bool hotspot_unwind_stub(struct scratch *work, struct hotspot_step *step,
						const struct hotspot_vm *vm, __u64 name)
{
	if (name == HOTSPOT_NAME_ADAPTERS || name == HOTSPOT_NAME_METHOD_HANDLES)
		return hotspot_unwind_adapter(work, step, vm);
	if (name == HOTSPOT_NAME_ROUTINES && step->interrupted &&
	    hotspot_unwind_routine(work, step, vm))
		return true;
	if (hotspot_unwind_by_sp(work, step, vm) || hotspot_unwind_by_fp(work, step, vm, name))
		return true;
	/* The VM calls some stubs itself, to flush the instruction cache for instance. */
	hotspot_unwind_shape(work, step, vm, HOTSPOT_NO_FRAME);
	return step->interrupted && (hotspot_holds(&vm->library, step->caller.pc) ||
				     hotspot_unwind_pushes(work, step, vm));
}
