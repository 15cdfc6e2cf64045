/* What the common code needs to know of arm64. See src/hotspot/cpu/aarch64/ in OpenJDK. */
#pragma once

#include "bpf/tracer/user_memory.h"

/* In words below an interpreted frame's pointer. */
#define HOTSPOT_LOCALS_INDEX 8
#define HOTSPOT_BYTECODE_INDEX 9

#define HOTSPOT_INSTRUCTION 4ULL

#define HOTSPOT_RET 0xd65f03c0
#define HOTSPOT_SET_FP 0x910003fd     /* mov x29, sp */
#define HOTSPOT_RESET_SP 0x910003bf   /* mov sp, x29 */
#define HOTSPOT_POP_RECORD 0xa8c17bfd /* ldp x29, x30, [sp], #16 */

enum hotspot_code {
	HOTSPOT_IN_BODY, /* of an nmethod */
	HOTSPOT_IN_PROLOGUE,
	HOTSPOT_IN_STUB,
	HOTSPOT_IN_ADAPTER,
};

/* See lookahead.h. */
struct hotspot_lookahead {
	__u64 pc, sp, fp;
	__u64 top;    /* the highest that sp has been */
	__u64 record; /* where an adapter has x29 and x30 for now, or 0 */
	__u32 previous;
	__u32 set_sender; /* the instruction that copies sp to the sender's register */
	__u32 code;	  /* enum hotspot_code */
	__u32 finding;
	__u16 link_is_lost;
	__u16 has_saved; /* an adapter has made a record on the way */
};

struct hotspot_machine {
	/* Registers of an interrupted frame: x30, and some that the interpreter uses. */
	__u64 link, operands, sender_sp, scratch;
	struct hotspot_lookahead ahead;
};

/* `bl` and `blr` */
static __always_inline bool hotspot_is_call(__u32 code)
{
	return (code & 0xfc000000) == 0x94000000 || (code & 0xfffffc1f) == 0xd63f0000;
}

static __always_inline bool hotspot_follows_call(__u64 pc)
{
	return !(pc % HOTSPOT_INSTRUCTION) &&
	       hotspot_is_call(walk_code_bytes(pc - HOTSPOT_INSTRUCTION));
}
