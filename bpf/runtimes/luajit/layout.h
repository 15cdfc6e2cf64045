/*
 * What BPF and the worker share about LuaJIT. See src/lj_frame.h and src/vm_x64.dasc in LuaJIT.
 *
 * Each coroutine has a stack of 8-byte slots. The two below a frame's base hold its function, and a
 * link to its caller's frame. Each entry into the VM makes a native frame, the C frame, which names
 * the coroutine. It runs a group of frames, which ends at a link to C. Traces go on in the C frame
 * of the interpreter that has jumped to them.
 *
 * Nothing leads from a thread to its coroutine, so the frames are read when the walk comes to a C
 * frame. The innermost base and pc are in registers that differ from one instruction of the
 * interpreter to the next. The worker works out which, and puts that into the unwind rule's `arg`.
 *
 * A frame's detail is its line. A function has no name of its own, so its tag also covers what its
 * caller calls it.
 */
#pragma once

#include "bpf/runtimes/interpreter/layout.h"

enum luajit_role {
	LUAJIT_ROLE_INTERPRETER = 1,
	LUAJIT_ROLE_GENERATED,
};

/* Where the innermost frame's base is. */
enum luajit_base {
	LUAJIT_BASE_LOST = 1,
	LUAJIT_BASE_RDX,
	LUAJIT_BASE_RBP,
	LUAJIT_BASE_RCX,
	LUAJIT_BASE_RBX,
	LUAJIT_BASE_MINUS_RBX,
	LUAJIT_BASE_SAVED, /* in the coroutine */
};

/* What that frame is doing. */
enum luajit_phase {
	LUAJIT_RUNS,	       /* the instruction before rbx, if that is one of its own */
	LUAJIT_RUNS_NEXT,      /* the instruction at rbx */
	LUAJIT_RUNS_SAVED,     /* the instruction before the pc in the C frame */
	LUAJIT_LEAVES_TRACE,   /* its slots are being restored */
	LUAJIT_TAKES_CALLBACK, /* it is either an FFI call, or the callback that this has made */
	LUAJIT_IS_OUTER,       /* it belongs to an earlier C frame, and this one has no frames */
	LUAJIT_IS_HELPER,      /* there is no C frame: this is a subroutine */

	/* It is half built or half gone, and counts only for its link. That is: */
	LUAJIT_LINK_RBX,
	LUAJIT_LINK_RBX_FLIPPED, /* in its lowest bit */
	LUAJIT_LINK_SAVED,	 /* in place of the C frame's pc */
	LUAJIT_LINK_TO_C,	 /* these three have only the distance in rbx */
	LUAJIT_LINK_TO_PCALL,
	LUAJIT_LINK_TO_CONTINUATION,
	LUAJIT_LINK_CONTINUED, /* the same, but rdx already has the caller's base */
};

/* An `arg`. It is 0 in any other rule. */
#define LUAJIT_PLACE(base, phase) ((base) | (phase) << 3)
#define LUAJIT_PLACE_BASE(place) ((place) & 7)
#define LUAJIT_PLACE_PHASE(place) ((place) >> 3 & 15)
#define LUAJIT_BELOW_TRACE 0x80 /* the C frame is at an unknown distance from sp */

/* The place at most calls. */
#define LUAJIT_USUAL_PLACE LUAJIT_PLACE(LUAJIT_BASE_SAVED, LUAJIT_RUNS_SAVED)

#define LUAJIT_C_FRAME_SIZE 80
#define LUAJIT_MAX_CALLS 96

/* The `data` of the runtime info. The first range is the interpreter. */
struct luajit_info {
	/* Offsets in the global state. */
	__u32 dispatch, vm_state, trace_base, traces;

	/*
	 * The calls with a place other than the usual, for a walk that has no table yet. Each has
	 * the offset of its return address above the place.
	 */
	__u32 calls[LUAJIT_MAX_CALLS];
};

_Static_assert(sizeof(struct luajit_info) <= RUNTIME_DATA_SIZE, "the info fits");

/* The traits of code are one of these, a number for it, and the flags below. */
enum luajit_naming {
	LUAJIT_UNNAMED,
	LUAJIT_NAMED,	   /* by INTERPRETER_NAME */
	LUAJIT_METAMETHOD, /* the number is the caller's opcode */
	LUAJIT_UPVALUE,	   /* it is an index in the caller's names, which are INTERPRETER_INDEX */
	LUAJIT_LOCAL,	   /* the same for a slot, and `first_line` is the instruction's index */
};

#define LUAJIT_TRAITS(naming, number) ((naming) << 8 | (number))
#define LUAJIT_TRAITS_NAMING(traits) ((traits) >> 8 & 7)
#define LUAJIT_TRAITS_NUMBER(traits) ((traits) & 0xff)
#define LUAJIT_IN_C 0x1000
#define LUAJIT_BUILT_IN 0x2000 /* a library function that is written in bytecode */
#define LUAJIT_MAIN_CHUNK 0x4000

/* Opcodes, from src/lj_bc.h. Releases differ from the first header on. */
enum luajit_opcode {
	LUAJIT_OP_ISNEP = 11,
	LUAJIT_OP_ISTC,
	LUAJIT_OP_ISFC,
	LUAJIT_OP_MOV = 18,
	LUAJIT_OP_UNM = 20,
	LUAJIT_OP_LEN,
	LUAJIT_OP_ADDVN,
	LUAJIT_OP_POW = 37,
	LUAJIT_OP_CAT,
	LUAJIT_OP_KNIL = 44,
	LUAJIT_OP_UGET,
	LUAJIT_OP_FNEW = 51,
	LUAJIT_OP_GGET = 54,
	LUAJIT_OP_GSET,
	LUAJIT_OP_TGETV,
	LUAJIT_OP_TGETS,
	LUAJIT_OP_TGETR = 59,
	LUAJIT_OP_TSETM = 63,
	LUAJIT_OP_TSETR,
	LUAJIT_OP_CALLM,
	LUAJIT_OP_ITERC = 69,
	LUAJIT_OP_ITERN,
	LUAJIT_OP_RETM = 73,
	LUAJIT_OP_FORI = 77,
	LUAJIT_OP_JITERL = 84,
	LUAJIT_OP_FIRST_HEADER = 89, /* or else the first operator on bits */
};

/* The structures of a build with 64-bit references. See src/lj_obj.h and src/lj_jit.h. */

#define LUAJIT_SLOT 8ULL
#define LUAJIT_INSTRUCTION 4ULL
#define LUAJIT_POINTER_BITS ((1ULL << 47) - 1) /* of a slot; the others are its type */

enum luajit_type {
	LUAJIT_COROUTINE = 6,
	LUAJIT_PROTOTYPE,
	LUAJIT_FUNCTION,
	LUAJIT_TRACE,
};

/* The low bits of a link. Any but a Lua function's has the distance between the bases above them.
 */
enum luajit_link {
	LUAJIT_FROM_LUA, /* it is the pc after the call, and has only two such bits */
	LUAJIT_FROM_C,	 /* the same, as there is also a protected kind */
	LUAJIT_FROM_CONTINUATION,
	LUAJIT_FROM_VARARGS,
	LUAJIT_FROM_PCALL = 6,
};

#define LUAJIT_LINK_BITS 7ULL

/* Below a continuation's function are the caller's pc, and where the VM goes on, or else this. */
#define LUAJIT_CONTINUES_CALLBACK 1

struct luajit_coroutine {
	__u8 unused[9], type, unused_flags[6];
	__u64 global, unused_list, base, unused_top, stack_limit, stack, unused_links[2];
	__u64 c_frame; /* the innermost */
};

#define LUAJIT_C_FRAME_FLAGS 3ULL

struct luajit_closure {
	__u8 unused[9], type, is_in_c, unused_rest[21];
	__u64 bytecode;
};

/* Its bytecode follows, and then all that it points to except for strings. */
struct luajit_prototype {
	__u8 unused[9], type, unused_sizes[2];
	__u32 instruction_count;
	__u64 unused_list[2];
	__u64 constants; /* the end of those that are objects */
	__u64 unused_upvalues, unused_counts;
	__u32 size, unused_flags;
	__u64 chunk_name;
	__s32 first_line;
	__u32 line_count;
	__u64 lines, upvalue_names, variables; /* 0 if it is stripped */
};

/* Its text follows. */
struct luajit_string {
	__u32 unused[5], length;
};

struct luajit_trace {
	__u8 unused[9], type;
	__u16 snapshot_count;
	__u32 unused_sizes[5];
	__u64 ir, unused_counts, snapshots, entries, unused_start[2];
	__u32 unused_instruction, code_size;
	__u64 code;
	__u32 loop_offset;
	__u16 unused_children, stack_size, number, link, unused_relatives[4];
	__u8 link_type;
};

/* Such a trace has a `link`, but ends in the interpreter. */
#define LUAJIT_STITCHED 8

/* Its entries are followed by a word: the pc, and in the low byte the innermost base's slot. */
struct luajit_snapshot {
	__u32 first_entry;
	__u16 unused_reference, code_offset;
	__u8 unused_slots[2], entry_count, unused_count;
};

/* An entry gives a slot's value, by a reference to the trace's IR. */
#define LUAJIT_ENTRY_SLOT(entry) ((entry) >> 24)
#define LUAJIT_ENTRY_IS_LINK 0x10000
#define LUAJIT_ENTRY_IS_PC 0x20000
#define LUAJIT_FIRST_VARIABLE 0x8000 /* lower references are constants */

#define LUAJIT_VM_COLLECTS (-3) /* a VM's state, which is otherwise mostly its trace's number */

#define LUAJIT_OPCODE(instruction) ((instruction) & 0xff)
#define LUAJIT_OPERAND_A(instruction) ((instruction) >> 8 & 0xff)
#define LUAJIT_OPERAND_C(instruction) ((instruction) >> 16 & 0xff)
#define LUAJIT_OPERAND_D(instruction) ((instruction) >> 16)
