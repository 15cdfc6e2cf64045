/*
 * Identifies a frame by its file and by the instruction with which its caller has loaded the
 * function, as lj_debug_funcname() in LuaJIT's src/lj_debug.c names it. The worker decodes the
 * names of locals and upvalues.
 *
 * Nothing is remembered by address from one event to the next, since nothing in a prototype tells
 * it from an earlier one in the same place.
 */
#pragma once

#include "bpf/runtimes/luajit/work.h"

#define LUAJIT_MAX_LOAD_DISTANCE 65536

/* The header of a string, and the text of most. */
#define LUAJIT_STRING_VIEW 48

/* How much of a table of names a tag covers, in pieces of INTERPRETER_MAX_TEXT bytes. */
#define LUAJIT_TABLE_PIECES 32

#define LUAJIT_IS_BETWEEN(opcode, first, last) \
	((opcode) >= LUAJIT_OP_##first && (opcode) <= LUAJIT_OP_##last)

static __always_inline void luajit_read_string(struct luajit_work *work, __u64 field, __u64 address)
{
	const struct luajit_string *string =
		(const void *)luajit_view(work, field, address, LUAJIT_STRING_VIEW);

	if (string)
		interpreter_read_text(&work->shared, field, address + sizeof(*string),
				      string->length);
	else
		interpreter_clear_text(&work->shared, field);
}

/* Takes what the tag needs from the frame itself, before its caller is read. */
static __always_inline void luajit_describe_callee(struct luajit_work *work)
{
	struct interpreter_text *file = &work->shared.texts[INTERPRETER_FILE];

	if (work->kind != LUAJIT_FRAME_LUA) {
		interpreter_clear_text(&work->shared, INTERPRETER_FILE);
		work->shared.first_line = 0;
		work->shared.traits = LUAJIT_IN_C;
		return;
	}
	if (work->file.object == work->prototype.chunk_name) {
		*file = work->file;
	} else {
		luajit_read_string(work, INTERPRETER_FILE, work->prototype.chunk_name);
		work->file = *file;
		work->file.object = work->prototype.chunk_name;
	}
	work->shared.first_line = work->prototype.first_line;
	work->shared.traits = work->prototype.first_line < 0 ? LUAJIT_BUILT_IN : 0;
	if (!work->prototype.first_line && work->prototype.line_count)
		work->shared.traits = LUAJIT_MAIN_CHUNK;
}

/* Whether an instruction may write any slot from its first operand on. */
static __always_inline bool luajit_writes_from_a(__u32 opcode)
{
	return opcode == LUAJIT_OP_KNIL || opcode == LUAJIT_OP_TSETM ||
	       LUAJIT_IS_BETWEEN(opcode, CALLM, RETM) || LUAJIT_IS_BETWEEN(opcode, FORI, JITERL);
}

static __always_inline bool luajit_writes_a(__u32 opcode)
{
	return LUAJIT_IS_BETWEEN(opcode, ISTC, ISFC) || LUAJIT_IS_BETWEEN(opcode, MOV, UGET) ||
	       LUAJIT_IS_BETWEEN(opcode, FNEW, GGET) || LUAJIT_IS_BETWEEN(opcode, TGETV, TGETR) ||
	       opcode >= LUAJIT_OP_FIRST_HEADER;
}

/* Moves `cursor` back to the instruction that has written `slot`, and leaves that in `found`. */
LOOP_CALLBACK_ON(luajit_find_load, struct luajit_work *work)
{
	__u32 instruction, opcode, first;

	work->cursor -= LUAJIT_INSTRUCTION;
	if (work->cursor <= work->bytecode)
		return true;
	instruction = luajit_instruction(work, work->cursor);
	opcode = LUAJIT_OPCODE(instruction);
	first = LUAJIT_OPERAND_A(instruction);
	if (work->slot < first)
		return false;
	if (luajit_writes_from_a(opcode))
		return opcode != LUAJIT_OP_KNIL || work->slot <= LUAJIT_OPERAND_D(instruction);
	if (work->slot != first || !luajit_writes_a(opcode))
		return false;
	/* A stripped function has no name for the local, but may have one for its source. */
	if (opcode == LUAJIT_OP_MOV && !work->prototype.variables) {
		work->slot = LUAJIT_OPERAND_D(instruction);
		return false;
	}
	work->found = instruction;
	return true;
}

/*
 * Reads the table that luajit_name_by_caller() has located. It reads from the end, so that the
 * field is left with its start. The hash covers every piece.
 */
static __always_inline void luajit_read_table(struct luajit_work *work)
{
	struct interpreter_text *table = &work->shared.texts[INTERPRETER_INDEX];
	__u64 start = table->data, end = work->cursor;

	work->found = 0;
	work->cursor = end > start ? (end - start - 1) / INTERPRETER_MAX_TEXT : 0;
	if (work->cursor >= LUAJIT_TABLE_PIECES)
		work->cursor = LUAJIT_TABLE_PIECES - 1;
	barrier();
#pragma clang loop unroll(disable)
	for (int i = 1; i < LUAJIT_TABLE_PIECES && work->cursor; i++) {
		__u64 piece = start + work->cursor-- * INTERPRETER_MAX_TEXT;

		interpreter_read_text(&work->shared, INTERPRETER_INDEX, piece, end - piece);
		work->found = tag_mix(work->found, table->hash);
	}
	interpreter_read_text(&work->shared, INTERPRETER_INDEX, start, end - start);
	table->hash += work->found;
}

/* Returns the traits that say how the Lua frame that was read last names its callee. */
static __always_inline __u32 luajit_name_by_caller(struct luajit_work *work)
{
	const struct luajit_prototype *caller = &work->prototype;
	__u32 call = luajit_instruction(work, work->pc), load, opcode = LUAJIT_OPCODE(call);
	struct luajit_work *context = work;
	bool is_upvalue;

	if (!LUAJIT_IS_BETWEEN(opcode, CALLM, ITERN))
		return LUAJIT_TRAITS(LUAJIT_METAMETHOD, opcode);
	work->cursor = work->pc;
	work->slot = LUAJIT_OPERAND_A(call) - (opcode == LUAJIT_OP_ITERC ? 3 : 0);
	work->found = 0;
	if (opcode == LUAJIT_OP_ITERC && caller->variables)
		work->found = LUAJIT_OP_MOV | work->slot << 16;
	else
		bpf_loop(LUAJIT_MAX_LOAD_DISTANCE, luajit_find_load, &context, 0);
	load = work->found;
	opcode = LUAJIT_OPCODE(load);
	if (opcode == LUAJIT_OP_GGET || opcode == LUAJIT_OP_TGETS) {
		__u64 index =
			opcode == LUAJIT_OP_GGET ? LUAJIT_OPERAND_D(load) : LUAJIT_OPERAND_C(load);

		luajit_read_string(work, INTERPRETER_NAME,
				   luajit_word(work, INTERPRETER_KIND_CODE,
					       caller->constants - (index + 1) * LUAJIT_SLOT));
		return LUAJIT_TRAITS(LUAJIT_NAMED, 0);
	}
	is_upvalue = opcode == LUAJIT_OP_UGET;
	if (!caller->variables || (!is_upvalue && opcode != LUAJIT_OP_MOV))
		return LUAJIT_TRAITS(LUAJIT_UNNAMED, 0);
	if (!is_upvalue)
		work->shared.first_line = (work->cursor - work->bytecode) / LUAJIT_INSTRUCTION;
	work->shared.texts[INTERPRETER_INDEX].data =
		is_upvalue ? caller->upvalue_names : caller->variables;
	work->cursor =
		is_upvalue ? caller->variables : work->bytecode - sizeof(*caller) + caller->size;
	return LUAJIT_TRAITS(is_upvalue ? LUAJIT_UPVALUE : LUAJIT_LOCAL, LUAJIT_OPERAND_C(load));
}

/*
 * Completes what luajit_describe_callee() began, and sets the tag. `pc` is 0 unless the caller is a
 * Lua function. Returns false for a C function without a name, of which its native frame says more.
 */
GLOBAL_SUBPROG int luajit_identify(struct luajit_work *work, struct collection *collection,
				   const struct attachment *attachment)
{
	if (!work || !collection || !attachment)
		return false;
	interpreter_clear_text(&work->shared, INTERPRETER_NAME);
	interpreter_clear_text(&work->shared, INTERPRETER_INDEX);
	if (work->pc)
		work->shared.traits |= luajit_name_by_caller(work);
	/* Then the verifier follows the table's loop once, and not for each way here. */
	barrier();
	if (work->shared.texts[INTERPRETER_INDEX].data)
		luajit_read_table(work);
	if (work->shared.traits == LUAJIT_IN_C)
		return false;
	interpreter_identify(collection, &work->shared, attachment);
	return true;
}
