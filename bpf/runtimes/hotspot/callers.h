/* The ways to find a frame's caller. Each sets `caller`, and returns whether that is plausible. */
#pragma once

#include "bpf/runtimes/hotspot/blobs.h"

#define HOTSPOT_WORD 8ULL
#define HOTSPOT_RECORD (2 * HOTSPOT_WORD) /* the saved fp and the return address */

/* No stub's frame is larger, nor are any method's arguments. */
#define HOTSPOT_MAX_STUB_FRAME 4096

#define HOTSPOT_MAX_PUSHES 64 /* registers that slow paths save around a call */

/* The interpreter pushes return addresses of its own. All others follow a call. */
GLOBAL_SUBPROG int hotspot_is_return(const struct hotspot_vm *vm, __u64 pc)
{
	if (!vm || !hotspot_holds(&vm->code_cache, pc))
		return false;
	return hotspot_holds(&vm->interpreter, pc) || pc == vm->chunk.barrier ||
	       hotspot_follows_call(pc);
}

static __always_inline __u64 hotspot_return_address(struct scratch *work, __u64 slot)
{
	return arch_strip_return(&work->walk, hotspot_stack_word(work, slot));
}

static __always_inline void hotspot_set_caller(struct hotspot_step *step, __u64 pc, __u64 sp,
					       __u64 fp)
{
	step->caller.pc = pc;
	step->caller.sp = sp;
	step->caller.fp = fp;
}

/* Takes the return address from below `cfa`, and the frame pointer too if it has been `saved`. */
GLOBAL_SUBPROG int hotspot_return_at(struct scratch *work, struct hotspot_step *step,
				     const struct hotspot_vm *vm, __u64 cfa, __u32 saved)
{
	if (!work || !step || !vm)
		return false;
	step->caller.sp = cfa;
	step->caller.fp = saved ? hotspot_stack_word(work, cfa - HOTSPOT_RECORD) : work->walk.fp;
	step->caller.pc = hotspot_return_address(work, cfa - HOTSPOT_WORD);
	return hotspot_holds(&vm->code_cache, step->caller.pc);
}

/* As hotspot_return_at(), but it also checks for a call, since the frame's shape is a guess. */
static __always_inline bool hotspot_try(struct scratch *work, struct hotspot_step *step,
					const struct hotspot_vm *vm, __u64 cfa, bool saved)
{
	return hotspot_return_at(work, step, vm, cfa, saved) &&
	       hotspot_is_return(vm, step->caller.pc);
}

/*
 * Intrinsics and the barriers of the garbage collector push registers, which makes the frame larger
 * than its blob says. The first return address above is a guess, since the frame may hold a stale
 * one.
 */
GLOBAL_SUBPROG int hotspot_unwind_grown(struct scratch *work, struct hotspot_step *step,
					const struct hotspot_vm *vm)
{
	__u64 cfa;

	if (!work || !step || !vm || !step->blob.frame_size)
		return false;
	step->guessed = FRAME_GUESSED;
	/* String.indexOf() copies text to the stack, and pushes the sp from before. */
	cfa = hotspot_stack_word(work, work->walk.sp);
	if (cfa - work->walk.sp <= HOTSPOT_MAX_PUSHES * HOTSPOT_WORD &&
	    hotspot_try(work, step, vm, cfa + step->blob.frame_size, true))
		return true;
	/* Compiled frames are aligned. */
	cfa = (work->walk.sp + step->blob.frame_size) & -ARCH_CFA_ALIGN;
	for (__u64 i = 1; i <= HOTSPOT_MAX_PUSHES * HOTSPOT_WORD / ARCH_CFA_ALIGN; i++)
		if (hotspot_try(work, step, vm, cfa + i * ARCH_CFA_ALIGN, true))
			return true;
	return false;
}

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
