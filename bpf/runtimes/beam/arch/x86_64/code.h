/*
 * Reads two things from the code before an address. See jit/x86/beam_asm.hpp.
 *
 * Code that calls C first puts the Erlang stack pointer into rbp or into the process. The switch of
 * stacks shows which.
 *
 * A function allocates its frame by moving rsp, and writes the slots only by its next call. Until
 * then they can hold return addresses of calls that are over. So this follows the branches from the
 * last allocation on, to see whether they reach the address without a call or a deallocation.
 */
#pragma once

#include "bpf/runtimes/beam/work.h"

#include "bpf/runtimes/beam/arch/x86_64/lengths.h"

#define BEAM_REGISTERS_BASE X86_BX

/* The first bytes of some instructions, lowest first. */
#define BEAM_SWITCH_TO_C 0x638d48	/* lea rsp, [rbx - n] */
#define BEAM_SAVE_IN_FP 0xe58948	/* mov rbp, rsp */
#define BEAM_SAVE_REDUCTIONS 0x7589	/* mov [r13 + n], r14, after its prefix */
#define BEAM_BACK_FROM_FP 0xec8948	/* mov rsp, rbp */
#define BEAM_BACK_FROM_PROCESS 0x658b49 /* mov rsp, [r13 + n] */
#define BEAM_SCHEDULER_START 0xc0e48348 /* and rsp, -64 */
#define BEAM_LOAD_NIF 0x4e8b48da	/* the end of mov rdx, rbx, and mov rcx, [rsi + n] */
#define BEAM_ALLOCATE 0xec8348		/* sub rsp, n */
#define BEAM_DEALLOCATE 0xc48348	/* add rsp, n */
#define BEAM_SHORT_FORM 0x0200		/* the last two lack this if n has four bytes */

#define BEAM_CODE_SIZE 2624
#define BEAM_CODE_MARGIN 16
#define BEAM_PLACES_PER_ROUND 8

struct beam_code {
	__u8 bytes[BEAM_CODE_SIZE + 2 * BEAM_CODE_MARGIN];
	__u64 jumped_to[BEAM_CODE_SIZE / 64 + 1];
	struct beam_instruction instruction;
};

_Static_assert(sizeof(struct beam_code) <= sizeof(((struct beam_memory *)0)->code), "it fits");

/* Eight bytes, from a position up to BEAM_CODE_MARGIN before the first. */
static __always_inline __u64 beam_code_at(const struct beam_code *code, __u32 at)
{
	return LOAD_AT(__u64, code->bytes,
		       at_most(at + BEAM_CODE_MARGIN, sizeof(code->bytes) - sizeof(__u64)));
}

static __always_inline __u32 beam_first_three(__u64 bytes)
{
	return bytes & 0xffffff;
}

static __always_inline __u8 beam_origin_at(const struct beam_work *work,
					   const struct beam_code *code)
{
	__u64 before = beam_code_at(code, work->at - sizeof(before));

	if ((__u16)(before >> 40) == BEAM_SAVE_REDUCTIONS)
		before <<= 32;
	if (before >> 40 == BEAM_SAVE_IN_FP)
		return BEAM_ORIGIN_FP;
	return work->calls_nif ? BEAM_ORIGIN_NIF : BEAM_ORIGIN_PROCESS;
}

/* Goes back to the last allocation, and notes the last switch of stacks on the way. */
LOOP_CALLBACK(beam_search_code, const struct beam_loop *loop)
{
	const struct beam_code *code = (const struct beam_code *)loop->memory->code;
	struct beam_work *work = loop->work;

#pragma clang loop unroll(disable)
	for (int i = 0; i < BEAM_PLACES_PER_ROUND; i++) {
		__u64 bytes;

		if (!work->at)
			return true;
		bytes = beam_code_at(code, --work->at);
		if ((beam_first_three(bytes) | BEAM_SHORT_FORM) == BEAM_ALLOCATE) {
			work->allocation = bytes & BEAM_SHORT_FORM ? (__u8)(bytes >> 24)
								   : (__u16)(bytes >> 24);
			return true;
		}
		if (work->site.origin && !work->site.header)
			return true;
		if (work->site.origin)
			continue;
		if (beam_first_three(bytes) == BEAM_SWITCH_TO_C)
			work->site.origin = beam_origin_at(work, code);
		else if ((__u32)bytes == BEAM_SCHEDULER_START)
			work->site.origin = BEAM_ORIGIN_SCHEDULER;
		else if ((__u32)bytes == BEAM_LOAD_NIF)
			work->calls_nif = true;
		barrier();
	}
	return false;
}

static __always_inline bool beam_is_branch(__u32 opcode)
{
	return opcode >> 4 == 7 || opcode >> 4 == (BEAM_ESCAPED + 0x80) >> 4;
}

/* A helper for a guard leaves the slots unset, and its result is tested at once. */
static __always_inline bool beam_tests_result(__u64 next)
{
	if ((__u8)next == 0x48)
		next >>= 8;
	return (__u8)next >> 4 == 7 || (next & 0xf0ff) == 0x800f || (__u16)next == 0xc085;
}

/* Whether the next instruction is reached from this one, with the frame as it is. */
static __always_inline bool beam_falls_through(struct beam_work *work, const struct beam_code *code,
					       __u64 bytes)
{
	__u32 opcode = code->instruction.opcode, group = code->instruction.rest >> 3 & 7;
	__u32 start = beam_first_three(bytes);

	if (start == BEAM_SWITCH_TO_C || start == BEAM_BACK_FROM_FP ||
	    start == BEAM_BACK_FROM_PROCESS) {
		work->is_in_c = start == BEAM_SWITCH_TO_C;
		return true;
	}
	if (opcode == 0xe8 || (opcode == 0xff && group == 2)) /* call */
		return work->is_in_c || beam_tests_result(beam_code_at(code, work->at));
	/* jmp, push and pop, ret, leave and ud2 */
	return (opcode | 2) != 0xeb && !(opcode == 0xff && group >= 4) && opcode >> 4 != 5 &&
	       opcode != 0xc3 && opcode != 0xc9 && opcode != BEAM_ESCAPED + 0x0b &&
	       (start | BEAM_SHORT_FORM) != BEAM_DEALLOCATE;
}

/* Passes one instruction, or some bytes that are not reached. Sets `unset` at the target. */
LOOP_CALLBACK(beam_follow_code, const struct beam_loop *loop)
{
	struct beam_work *work = loop->work;
	struct beam_code *code = (struct beam_code *)loop->memory->code;
	const struct beam_instruction *instruction = &code->instruction;
	__u64 ahead = ELEMENT(code->jumped_to, work->at / 64) >> work->at % 64, bytes;

	if (work->at > work->target)
		return true;
	if (!work->is_reached && !(ahead & 1)) {
		work->at = ahead ? work->at + ((__u8)ahead ? 1 : 8) : (work->at | 63) + 1;
		return false;
	}
	bytes = beam_code_at(code, work->at);
	beam_decode(bytes, &code->instruction);
	work->at += instruction->length;
	if (work->at > work->target) {
		work->site.unset = work->allocation;
		return true;
	}
	if (beam_is_branch(instruction->opcode) || (instruction->opcode | 2) == 0xeb) {
		bool is_short = ELEMENT(beam_opcodes, instruction->opcode) == 'b';
		__u32 to = work->at + (is_short ? (__s8)instruction->rest : instruction->rest);

		if (to <= work->target)
			ELEMENT(code->jumped_to, to / 64) |= 1ULL << to % 64;
	}
	barrier();
	work->is_reached = beam_falls_through(work, code, bytes);
	return false;
}

/* A module ends with jumps to the emulator's helpers, which can count as its last function's. */
static __always_inline bool beam_is_far_jump(__u16 bytes)
{
	return bytes == 0xe940 || bytes == 0x25ff;
}

/* Sets the site's `origin` and `unset`, or clears a site that is in no function after all. */
static __always_inline void beam_analyse_code(struct beam_work *work, struct beam_memory *memory)
{
	struct beam_loop loop = {work, memory};
	struct beam_code *code = (struct beam_code *)memory->code;
	__u64 size = at_most(work->address - work->code_start, BEAM_CODE_SIZE);

	/* A module's tables follow its code, so the bytes after the address can be read. */
	if (!read_user(code->bytes + BEAM_CODE_MARGIN, size + BEAM_CODE_MARGIN,
		       work->address + work->site.alias - size)) {
		work->has_failed = true;
		return;
	}
	if (work->site.header && work->is_last && beam_is_far_jump(beam_code_at(code, size)) &&
	    !(work->wants & (BEAM_FROM_STACK | BEAM_IN_C))) {
		work->site = (struct beam_site){};
		return;
	}
	work->at = work->target = size;
	work->allocation = work->is_in_c = work->calls_nif = 0;
	bpf_loop(BEAM_CODE_SIZE / BEAM_PLACES_PER_ROUND, beam_search_code, &loop, 0);
	if (!work->allocation || !work->site.header)
		return;
	work->is_reached = true;
	/* A read that fails gives zeros. */
	bpf_probe_read_kernel(code->jumped_to, sizeof(code->jumped_to), NULL);
	bpf_loop(BEAM_CODE_SIZE, beam_follow_code, &loop, 0);
}
