/* Blobs that are no methods. They follow several conventions, and most don't say which. */
#pragma once

#include "compiled.h"

/* The first eight bytes of names. */
#define HOTSPOT_NAME_ADAPTERS 0x204932432f433249ULL	  /* "I2C/C2I " */
#define HOTSPOT_NAME_METHOD_HANDLES 0x6148646f6874654dULL /* "MethodHa" */
#define HOTSPOT_NAME_ROUTINES 0x74756f5262757453ULL	  /* "StubRout" */
#define HOTSPOT_NAME_UPCALL 0x735f6c6c61637075ULL	  /* "upcall_s" */

/* How far the code that calls Java reaches to each side of its return address. */
#define HOTSPOT_CALL_STUB_REACH 512

/* Native code calls Java through the call stub, or through an upcall stub of its own. */
static __always_inline bool hotspot_may_return_to_native(const struct walk *walk,
							 const struct hotspot_step *step,
							 const struct hotspot_vm *vm, __u64 name)
{
	if (walk->pc - vm->call_stub_return + HOTSPOT_CALL_STUB_REACH < 2 * HOTSPOT_CALL_STUB_REACH)
		return hotspot_holds(&vm->library, step->caller.pc);
	return name == HOTSPOT_NAME_UPCALL && !step->interrupted;
}

WALK_FUNCTION int hotspot_leave_by_fp(struct scratch *work, struct hotspot_step *step,
				      const struct hotspot_vm *vm, __u64 name)
{
	__u64 fp;

	if (!work || !step || !vm)
		return false;
	fp = work->walk.fp;
	if (fp - work->walk.sp > HOTSPOT_MAX_STUB_FRAME)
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

WALK_FUNCTION int hotspot_leave_by_sp(struct scratch *work, struct hotspot_step *step,
				      const struct hotspot_vm *vm)
{
	__u64 code;

	if (!work || !step || !vm)
		return false;
	if (!step->interrupted)
		return hotspot_leave_shape(work, step, vm, HOTSPOT_WHOLE);
	code = hotspot_peek(NULL, work->walk.pc);
	if (HOTSPOT_STARTS(code, X86_MOV_RBP_RSP, 3) || (__u8)code == X86_POP_RBP)
		return hotspot_leave_shape(work, step, vm, HOTSPOT_FP_PUSHED) ||
		       hotspot_holds(&vm->library, step->caller.pc);
	if (hotspot_try(work, step, vm, work->walk.sp + HOTSPOT_WORD, false))
		return true;
	if ((__u8)code == X86_PUSH_RBP || (__u8)code == X86_RET)
		return hotspot_holds(&vm->library, step->caller.pc) ||
		       hotspot_holds(&vm->code_cache, step->caller.pc);
	return step->blob.frame_size &&
	       hotspot_try(work, step, vm, work->walk.sp + step->blob.frame_size, true);
}

/* `name` is the first word of the blob's name. */
static __always_inline bool hotspot_leave_stub(struct scratch *work, struct hotspot_step *step,
					       const struct hotspot_vm *vm, __u64 name)
{
	if (name == HOTSPOT_NAME_ADAPTERS || name == HOTSPOT_NAME_METHOD_HANDLES)
		return hotspot_leave_adapter(work, step, vm);
	/*
	 * Only a virtual thread's return barrier is returned to without having made a call. It
	 * comes here if libjvm's symbols are missing, and then its frames on the heap are too.
	 */
	if (name == HOTSPOT_NAME_ROUTINES && !step->interrupted &&
	    !hotspot_is_return(vm, work->walk.pc))
		return false;
	if (hotspot_leave_by_sp(work, step, vm) || hotspot_leave_by_fp(work, step, vm, name))
		return true;
	/* The VM calls some stubs itself, to flush the instruction cache for instance. */
	hotspot_leave_shape(work, step, vm, HOTSPOT_NO_FRAME);
	return step->interrupted && hotspot_holds(&vm->library, step->caller.pc);
}
