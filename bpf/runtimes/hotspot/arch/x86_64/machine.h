/* What the common code needs to know of x86-64. See src/hotspot/cpu/x86/ in OpenJDK. */
#pragma once

#include "bpf/tracer/user_memory.h"

/* In words below an interpreted frame's pointer. */
#define HOTSPOT_LOCALS_INDEX 7
#define HOTSPOT_BYTECODE_INDEX 8

#define X86_PUSH_RAX 0x50
#define X86_PUSH_RBP 0x55
#define X86_POP_RBP 0x5d
#define X86_RET 0xc3
#define X86_CALL 0xe8
#define X86_JMP 0xe9
#define X86_MOV_RBP_RSP 0xec8b48

/* Whether machine code starts with these bytes, the first of which is the lowest. */
#define HOTSPOT_STARTS(code, bytes, count) (((code) & ((1ULL << 8 * (count)) - 1)) == (bytes))

struct hotspot_machine {
	__u64 result; /* rax, in an interrupted frame */
	__u8 code[32];
	/* See routines.h. */
	__u64 scan_start, saved_fp, return_slot;
	__u32 is_at_edge; /* the first return address is the right one */
};

/* Moves `pc` and its `code` past an instruction of some length, if that starts with these bytes. */
static __always_inline bool hotspot_skip(__u64 *pc, __u64 *code, __u64 bytes, int count, int length)
{
	if (!HOTSPOT_STARTS(*code, bytes, count))
		return false;
	*pc += length;
	*code = read_user_word(*pc);
	return true;
}

static __always_inline bool hotspot_follows_call(__u64 pc)
{
	__u64 before = read_user_word(pc - sizeof(before));

	return (__u8)(before >> 24) == X86_CALL || (before >> 48 & 0xf8ff) == 0xd0ff;
}
