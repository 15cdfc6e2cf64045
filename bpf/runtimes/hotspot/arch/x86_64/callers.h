/* Ways from a frame to its caller. Each sets `caller`, and returns whether that is plausible. */
#pragma once

#include "bpf/runtimes/hotspot/blobs.h"

#define HOTSPOT_WORD 8ULL
#define HOTSPOT_RECORD (2 * HOTSPOT_WORD) /* the saved fp and the return address */

/* No stub's frame is larger, nor are any method's arguments. */
#define HOTSPOT_MAX_STUB_FRAME 4096

#define X86_PUSH_RAX 0x50
#define X86_PUSH_RBP 0x55
#define X86_POP_RBP 0x5d
#define X86_RET 0xc3
#define X86_CALL 0xe8
#define X86_JMP 0xe9
#define X86_MOV_RBP_RSP 0xec8b48

/* Whether machine code starts with these bytes, the first of which is the lowest. */
#define HOTSPOT_STARTS(code, bytes, count) (((code) & ((1ULL << 8 * (count)) - 1)) == (bytes))

static __always_inline bool hotspot_read_registers(struct walk *walk, struct hotspot_step *step)
{
	return walk_register(walk, X86_AX, &step->result) &&
	       walk_register(walk, X86_BX, &step->method_register) &&
	       walk_register(walk, X86_R13, &step->bytecode);
}

/* The interpreter pushes return addresses of its own. All others follow a call. */
WALK_FUNCTION int hotspot_is_return(const struct hotspot_vm *vm, __u64 pc)
{
	__u64 before;

	if (!vm || !hotspot_holds(&vm->code_cache, pc))
		return false;
	if (hotspot_holds(&vm->interpreter, pc) || pc == vm->chunk.barrier)
		return true;
	before = hotspot_peek(NULL, pc - sizeof(before));
	return (__u8)(before >> 24) == X86_CALL || (before >> 48 & 0xf8ff) == 0xd0ff;
}

static __always_inline void hotspot_set_caller(struct hotspot_step *step, __u64 pc, __u64 sp,
					       __u64 fp)
{
	step->caller.pc = pc;
	step->caller.sp = sp;
	step->caller.fp = fp;
}

/* Takes the return address from below `cfa`, and the frame pointer too if it has been `saved`. */
WALK_FUNCTION int hotspot_return_at(struct scratch *work, struct hotspot_step *step,
				    const struct hotspot_vm *vm, __u64 cfa, __u32 saved)
{
	if (!work || !step || !vm)
		return false;
	step->caller.sp = cfa;
	step->caller.fp = saved ? hotspot_stack_word(work, cfa - HOTSPOT_RECORD) : work->walk.fp;
	step->caller.pc = hotspot_stack_word(work, cfa - HOTSPOT_WORD);
	return hotspot_holds(&vm->code_cache, step->caller.pc);
}

/* The same where the frame's shape is not certain. */
static __always_inline bool hotspot_try(struct scratch *work, struct hotspot_step *step,
					const struct hotspot_vm *vm, __u64 cfa, bool saved)
{
	return hotspot_return_at(work, step, vm, cfa, saved) &&
	       hotspot_is_return(vm, step->caller.pc);
}

/*
 * For code between two frames that moves arguments: adapters, and the interpreter's intrinsics.
 * Meanwhile it keeps the return address in rax, and the caller's sp in r13.
 */
WALK_FUNCTION int hotspot_leave_adapter(struct scratch *work, struct hotspot_step *step,
					const struct hotspot_vm *vm)
{
	const __u64 mov_r13_rsp = 0xec8b4c, store_rax = 0x24048948;
	/* What an adapter saves before it has the VM patch its caller. */
	const __u64 saved_state = 664;
	__u64 sp, code;
	bool moved;

	if (!work || !step || !vm)
		return false;
	sp = work->walk.sp;
	if (!step->interrupted)
		return hotspot_try(work, step, vm, sp + HOTSPOT_WORD, false)
			       ? hotspot_holds(&vm->interpreter, step->caller.pc)
			       : hotspot_try(work, step, vm, sp + saved_state + HOTSPOT_WORD,
					     false);
	code = hotspot_peek(NULL, work->walk.pc);
	moved = step->bytecode - sp < HOTSPOT_MAX_STUB_FRAME;
	if (!HOTSPOT_STARTS(code, store_rax, 4) && (__u8)code != X86_PUSH_RAX &&
	    hotspot_try(work, step, vm, sp + HOTSPOT_WORD, false)) {
		if (moved && step->caller.pc == step->result)
			step->caller.sp = step->bytecode;
		return true;
	}
	if (moved && !HOTSPOT_STARTS(code, mov_r13_rsp, 3))
		sp = step->bytecode;
	hotspot_set_caller(step, step->result, sp, work->walk.fp);
	return hotspot_is_return(vm, step->result);
}
