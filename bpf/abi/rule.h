/*
 * Unwind rules: the closed set of ways in which the walker gets from a frame to its caller.
 *
 * Each rule yields the canonical frame address (CFA), which is the caller's stack pointer. Unless
 * it says otherwise, the target's return.h finds the return address and the caller's frame pointer
 * from that. Registers have their DWARF numbers.
 */
#pragma once

#include "bpf/abi/types.h"

enum rule_kind {
	RULE_NONE,     /* no CFI: the walker may guess by frame pointer */
	RULE_SP,       /* CFA = sp + cfa_offset */
	RULE_FP,       /* CFA = fp + cfa_offset */
	RULE_REG,      /* CFA = register[arg] + cfa_offset, in a frame whose registers are known */
	RULE_SP_DEREF, /* CFA = *(sp + cfa_offset) + arg */
	RULE_FP_DEREF, /* CFA = *(fp + cfa_offset) + arg */
	RULE_PLT,      /* CFA = sp + cfa_offset + ((pc & 15) >= arg ? 8 : 0) */
	RULE_RA_REG,   /* CFA = sp + cfa_offset, and the return address is in register[arg] */
	RULE_SIGNAL,   /* all registers are in the kernel's signal context at sp */
	RULE_CLONE,    /* the outermost frame if register[0] is 0, and else as on entry */
	RULE_END,      /* the outermost frame */
	RULE_SWITCH,   /* the stack is being replaced by another, so no caller can be found */
	RULE_DEFER,    /* anything else: the daemon evaluates the full CFI */
};

/* Any other `fp_offset` means that the caller's fp = *(CFA + fp_offset). */
#define RULE_FP_UNCHANGED 0
#define RULE_FP_AT_FP 1 /* the caller's fp = *fp, as in a realigned frame */

/* As the `arg` of a rule that has no argument: this rule overrides the file's full CFI. */
#define RULE_ARG_FINAL 0xff

/* Added to a register's number: the frame's callees are known to leave that register alone. */
#define RULE_ARG_KEPT 0x40

/* For code without CFI whose rules the worker has not derived yet. The daemon then has that done.
 */
#define RULE_ARG_UNDERIVED 0xfe
#define RULE_UNDERIVED ((struct unwind_rule){.kind = RULE_DEFER, .arg = RULE_ARG_UNDERIVED})

struct unwind_rule {
	__s32 cfa_offset;
	union {
		__s16 fp_offset;
		__s16 saved; /* see arch/aarch64/regs.h */
	};
	__u8 kind;
	__u8 arg;
};

WALK_INLINE bool rule_is_underived(struct unwind_rule rule)
{
	return rule.kind == RULE_DEFER && rule.arg == RULE_ARG_UNDERIVED;
}

_Static_assert(sizeof(struct unwind_rule) == 8, "a rule is read as one word");
