/* The instructions of LuaJIT's interpreter, reduced to what tells them apart. */
#pragma once

#include "daemon/worker/runtimes/arch/x86_64/decode.h"

#define REG(name) ZYDIS_REGISTER_##name
#define NO_TARGET UINT32_MAX

/* The registers that can hold a base or a pc. */
enum tracked {
	RDX,
	RBP,
	RCX,
	RBX,
	TRACKED
};

struct luajit_instruction {
	uint32_t offset, length;
	ZydisMnemonic mnemonic;
	ZydisRegister to, from;	   /* the first two operands, widened, if they are registers */
	ZydisRegister base, index; /* of the operand that is in memory */
	int64_t displacement, immediate;
	uint32_t target; /* the index of the instruction that it jumps to or calls */
	uint8_t written; /* a bit for each enum tracked */
	bool is_jump, ends_block, is_jumped_to, is_called;
};

struct luajit_listing {
	struct luajit_instruction *items;
	size_t count, capacity;
};

/* Returns -ENOEXEC for what is no code. Two empty instructions follow the last. */
int luajit_list(struct bytes code, struct luajit_listing *out);
void luajit_listing_release(struct luajit_listing *listing);

/* Whether it is `mnemonic to, from`. REG(NONE) stands for a number or for memory. */
static inline bool has_operands(const struct luajit_instruction *it, ZydisMnemonic mnemonic,
				ZydisRegister to, ZydisRegister from)
{
	return it->mnemonic == mnemonic && it->to == to && it->from == from;
}

#define IS(it, mnemonic, to, from) has_operands(it, ZYDIS_MNEMONIC_##mnemonic, REG(to), REG(from))

static inline bool is_at(const struct luajit_instruction *it, ZydisRegister base,
			 int64_t displacement)
{
	return it->base == base && !it->index && it->displacement == displacement;
}

#define IS_LOAD(it, to, base, displacement) \
	(IS(it, MOV, to, NONE) && is_at(it, REG(base), displacement))
#define IS_STORE(it, base, displacement, from) \
	(IS(it, MOV, NONE, from) && is_at(it, REG(base), displacement))
