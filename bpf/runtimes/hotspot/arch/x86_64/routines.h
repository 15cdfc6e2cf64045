/*
 * An intrinsic that was interrupted. Most keep a frame pointer. Some, such as SHA-512, save it and
 * then use the register for data, below an sp that they have aligned. A few only push. Any word of
 * a frame may be an old return address, so one counts only if its call leads to this routine.
 */
#pragma once

#include "bpf/runtimes/hotspot/callers.h"
#include "bpf/runtimes/hotspot/routines.h"

/* In words. SHA-256 for AVX2 saves fp furthest from sp, above 512 bytes of its schedule. */
#define HOTSPOT_ROUTINE_REACH 128

/* Where the call before a return address goes, or 0. */
static __always_inline __u64 hotspot_call_target(const struct hotspot_vm *vm, __u64 pc)
{
	const __u64 call_r10 = 0xd2ff41, call_rax = 0xd0ff;
	__u64 before;

	if (!hotspot_holds(&vm->code_cache, pc))
		return 0;
	before = read_user_word(pc - sizeof(before));
	/* The register is loaded right before. */
	if (before >> 40 == call_r10)
		return read_user_word(pc - 3 - sizeof(__u64));
	if ((__u8)(before >> 24) == X86_CALL)
		return pc + ((__s64)before >> 32);
	return before >> 48 == call_rax ? read_user_word(pc - 2 - sizeof(__u64)) : 0;
}

struct hotspot_routine_scan {
	struct scratch *work;
	struct hotspot_step *step;
	const struct hotspot_vm *vm;
};

static __always_inline bool hotspot_calls_routine(const struct hotspot_routine_scan *scan, __u64 pc)
{
	return hotspot_in_routine(&scan->step->search.routine, hotspot_call_target(scan->vm, pc));
}

/* Stops at a saved frame pointer, and on the way notes the first return address. */
LOOP_CALLBACK(hotspot_scan_word, const struct hotspot_routine_scan *scan)
{
	struct hotspot_machine *machine = &scan->step->machine;
	__u64 slot = machine->scan_start + index * HOTSPOT_WORD;
	__u64 word = hotspot_stack_word(scan->work, slot);

	if (word - slot - 1 < HOTSPOT_MAX_STUB_FRAME &&
	    hotspot_calls_routine(scan, hotspot_stack_word(scan->work, word + HOTSPOT_WORD))) {
		machine->saved_fp = word;
		return true;
	}
	if (machine->return_slot || !hotspot_calls_routine(scan, word))
		return false;
	machine->return_slot = slot;
	return machine->is_at_edge;
}

static __always_inline bool hotspot_unwind_routine(struct scratch *work, struct hotspot_step *step,
						   const struct hotspot_vm *vm)
{
	struct hotspot_routine_scan scan = {work, step, vm};
	struct hotspot_machine *machine = &step->machine;
	__u64 fp = work->walk.fp, code;

	if (fp - work->walk.sp <= HOTSPOT_MAX_STUB_FRAME) {
		hotspot_return_at(work, step, vm, fp + HOTSPOT_RECORD, true);
		/* Routines of one blob jump into each other with their frame in place. */
		if (hotspot_in_blob(step, hotspot_call_target(vm, step->caller.pc)))
			return true;
		/* The VM itself calls some that push no more, as for Unsafe.copyMemory(). */
		if (fp == work->walk.sp && hotspot_holds(&vm->library, step->caller.pc))
			return true;
	}
	code = read_user_word(work->walk.pc);
	machine->is_at_edge = (__u8)code == X86_RET || (__u8)code == X86_PUSH_RBP ||
			      HOTSPOT_STARTS(code, X86_MOV_RBP_RSP, 3);
	machine->scan_start = work->walk.sp;
	machine->saved_fp = machine->return_slot = 0;
	/* Poly1305 makes a second frame within the first, and fp is then that one's. */
	if (fp - work->walk.sp <= HOTSPOT_MAX_STUB_FRAME) {
		machine->scan_start = fp;
		bpf_loop(1, hotspot_scan_word, &scan, 0);
		machine->scan_start = work->walk.sp;
		machine->return_slot = 0;
	}
	if (!machine->saved_fp)
		bpf_loop(HOTSPOT_ROUTINE_REACH, hotspot_scan_word, &scan, 0);
	if (machine->saved_fp)
		return hotspot_return_at(work, step, vm, machine->saved_fp + HOTSPOT_RECORD, true);
	/* In a whole blob, an old return address from any other of its routines would do. */
	return machine->return_slot && step->search.routine.start != step->blob.address &&
	       hotspot_return_at(work, step, vm, machine->return_slot + HOTSPOT_WORD, false);
}
