/* Records an interpreted frame. How to find it and its caller is in arch/. */
#pragma once

#include "bpf/runtimes/hotspot/callers.h"

/* Below the frame pointer. */
#define HOTSPOT_SLOT_SENDER_SP (HOTSPOT_SENDER_SP_INDEX * HOTSPOT_WORD)
#define HOTSPOT_SLOT_LAST_SP (HOTSPOT_LAST_SP_INDEX * HOTSPOT_WORD)
#define HOTSPOT_SLOT_METHOD (3 * HOTSPOT_WORD)
#define HOTSPOT_SLOT_LOCALS (HOTSPOT_LOCALS_INDEX * HOTSPOT_WORD)
#define HOTSPOT_SLOT_BYTECODE (HOTSPOT_BYTECODE_INDEX * HOTSPOT_WORD)

/* The top of the frame's operands while it calls Java code, and else 0. */
static __always_inline __u64 hotspot_last_sp(struct scratch *work, __u64 fp)
{
	__u64 last = hotspot_stack_word(work, fp - HOTSPOT_SLOT_LAST_SP);

	/* Later versions count it in words from fp. */
	return (__s64)last < 0 ? fp + last * HOTSPOT_WORD : last;
}

/* `saved` is the bytecode pointer in the frame, or 0. Returns whether there is a Method. */
GLOBAL_SUBPROG int hotspot_push_method(struct scratch *work, struct hotspot_step *step,
				       const struct hotspot_vm *vm, __u64 method, __u64 saved)
{
	__u64 code, index;

	if (!work || !step || !vm || !hotspot_read_method(NULL, &vm->method, method, &step->method))
		return false;
	code = step->method.const_method + vm->method.const_method_size;
	index = step->bytecode - code;
	if (index >= step->method.code_size)
		index = saved ? saved - code : 0;
	if (index >= step->method.code_size)
		index = HOTSPOT_NO_INDEX;
	hotspot_push(work, step, hotspot_position(method, index),
		     hotspot_flags(HOTSPOT_INTERPRETED, step->method.tag));
	return true;
}

/* Records the whole frame at `fp`. */
static __always_inline bool hotspot_push_interpreted(struct scratch *work,
						     struct hotspot_step *step,
						     const struct hotspot_vm *vm, __u64 fp)
{
	__u64 bytecode = hotspot_stack_word(work, fp - HOTSPOT_SLOT_BYTECODE);

	return hotspot_push_method(work, step, vm,
				   hotspot_stack_word(work, fp - HOTSPOT_SLOT_METHOD), bytecode);
}
