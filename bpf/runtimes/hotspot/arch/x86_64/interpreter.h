/*
 * The interpreter's frames. Its registers are rbx for a Method, and r13 for the bytecode. This
 * follows src/hotspot/cpu/x86/interp_masm_x86.cpp and frame_x86.cpp in OpenJDK.
 */
#pragma once

#include "bpf/runtimes/hotspot/arch/x86_64/adapters.h"
#include "bpf/runtimes/hotspot/interpreted.h"

/* From `push %rax` to the instruction after `push %rbp; mov %rsp, %rbp`. */
#define HOTSPOT_ENTER_LENGTH 5

/* How far sp is from the frame's last one as a call begins or ends. */
#define HOTSPOT_CALL_SLACK 64

static __always_inline bool hotspot_read_registers(struct walk *walk, struct hotspot_step *step,
						   const struct hotspot_vm *vm
						   __attribute__((unused)))
{
	return walk_register(walk, X86_AX, &step->machine.result) &&
	       walk_register(walk, X86_BX, &step->method_register) &&
	       walk_register(walk, X86_R13, &step->bytecode);
}

/*
 * Unwinds a method's entry, before it has a frame pointer. `offset` counts from the start of the
 * entry.
 */
GLOBAL_SUBPROG int hotspot_unwind_entry(struct scratch *work, struct hotspot_step *step,
					const struct hotspot_vm *vm,
					const struct hotspot_entry *entry, __u64 offset)
{
	__u64 pc;

	if (!work || !step || !vm || !entry)
		return false;
	pc = step->machine.result;
	if (offset <= entry->pop)
		pc = hotspot_stack_word(work, work->walk.sp);
	hotspot_set_caller(step, pc, step->bytecode, work->walk.fp);
	return hotspot_holds(&vm->code_cache, pc) &&
	       hotspot_push_method(work, step, vm, step->method_register, 0);
}

/*
 * Returns whether the pc is after a `leave`, and if so sets `caller`. A Java method ends so:
 *
 *	[movb $0, N(%r15)]					from JDK 25, for the flight recorder
 *	pop %r13; mov %rbx, %rsp
 *	[cmp N(%r15), %rsp; jb 1f; movq $0, N(%r15); 1:]	from JDK 19, for virtual threads
 *	jmp *%r13
 */
GLOBAL_SUBPROG int hotspot_unwind_exit(struct scratch *work, struct hotspot_step *step)
{
	const __u64 store_byte = 0x87c641, pop_r13 = 0x5d41, restore_sp = 0xe38b48;
	const __u64 compare = 0xa73b49, below = 0x0b72, store = 0x87c749, jump_r13 = 0xe5ff41;
	/* For a native method: pop %rdi; mov %r11, %rsp; jmp *%rdi */
	const __u64 native = 0xe7ffe38b495fULL;
	/* And for an intrinsic, after the same pop: mov %r13, %rsp; jmp *%rdi */
	const __u64 intrinsic = 0xe7ffe58b49ULL;
	struct walk *walk = walk_of(work);
	__u64 pc, code, rest;

	if (!work || !step)
		return false;
	pc = walk->pc;
	code = read_user_word(pc);
	hotspot_skip(&pc, &code, store_byte, 3, 8);
	rest = code;
	hotspot_set_caller(step, step->bytecode, walk->sp, walk->fp);
	if (hotspot_skip(&pc, &rest, pop_r13, 2, 2))
		step->caller.pc = hotspot_stack_word(work, walk->sp);
	if (hotspot_skip(&pc, &rest, restore_sp, 3, 3))
		step->caller.sp = step->method_register;
	hotspot_skip(&pc, &rest, compare, 3, 7);
	hotspot_skip(&pc, &rest, below, 2, 2);
	hotspot_skip(&pc, &rest, store, 3, 11);
	if (HOTSPOT_STARTS(rest, jump_r13, 3))
		return true;
	if (HOTSPOT_STARTS(code, native, 6)) {
		step->caller.pc = hotspot_stack_word(work, walk->sp);
		return walk_register(walk, X86_R11, &step->caller.sp);
	}
	if (HOTSPOT_STARTS(code, native >> 8, 5))
		return walk_register(walk, X86_DI, &step->caller.pc) &&
		       walk_register(walk, X86_R11, &step->caller.sp);
	if (HOTSPOT_STARTS(code, intrinsic, 5))
		step->caller.sp = step->bytecode;
	return (HOTSPOT_STARTS(code, intrinsic, 5) || HOTSPOT_STARTS(code, native >> 32, 2)) &&
	       walk_register(walk, X86_DI, &step->caller.pc);
}

/*
 * While an exception or a switch to compiled code removes a frame, fp may be an older one's. That
 * lasts through a call of the VM. Java code returns to no call, and may have more arguments.
 */
static __always_inline bool hotspot_is_innermost(struct scratch *work,
						 const struct hotspot_step *step)
{
	__u64 last = hotspot_last_sp(work, work->walk.fp);

	return !last || last <= work->walk.sp + HOTSPOT_CALL_SLACK ||
	       (!step->interrupted && !hotspot_follows_call(work->walk.pc));
}

/* Unwinds an interpreted frame that has its frame pointer. */
GLOBAL_SUBPROG int hotspot_unwind_frame(struct scratch *work, struct hotspot_step *step,
					const struct hotspot_vm *vm)
{
	__u64 fp, built, sp;

	if (!work || !step || !vm)
		return false;
	fp = work->walk.fp;
	built = fp - work->walk.sp;
	if (built < HOTSPOT_SLOT_BYTECODE) {
		__u64 method = built < HOTSPOT_SLOT_METHOD
				       ? step->method_register
				       : hotspot_stack_word(work, fp - HOTSPOT_SLOT_METHOD);

		if (!step->interrupted || !hotspot_push_method(work, step, vm, method, 0))
			return false;
	} else if (built > WALK_MAX_GUESSED_FRAME || !hotspot_is_innermost(work, step) ||
		   !hotspot_push_interpreted(work, step, vm, fp)) {
		return false;
	}
	/* A compiled caller's frame starts above the arguments that an adapter has added. */
	sp = built ? hotspot_stack_word(work, fp - HOTSPOT_SLOT_SENDER_SP) : step->bytecode;
	hotspot_return_at(work, step, vm, fp + HOTSPOT_RECORD, true);
	step->caller.sp = sp;
	return true;
}

static __always_inline bool hotspot_unwind_interpreter(struct scratch *work,
						       struct hotspot_step *step,
						       const struct hotspot_vm *vm)
{
	__u64 pc = work->walk.pc;

	if (step->interrupted && hotspot_unwind_exit(work, step))
		return true;
	if (!hotspot_holds(&vm->method_entries, pc))
		return hotspot_unwind_frame(work, step, vm);
	for (int i = 0; i < HOTSPOT_METHOD_ENTRIES; i++) {
		const struct hotspot_entry *entry = &vm->entries[i];
		__u64 offset = pc - entry->start;

		if (offset >= entry->size)
			continue;
		if (offset >= entry->push + HOTSPOT_ENTER_LENGTH)
			return hotspot_unwind_frame(work, step, vm);
		return step->interrupted && hotspot_unwind_entry(work, step, vm, entry, offset);
	}
	return hotspot_unwind_adapter(work, step, vm);
}
