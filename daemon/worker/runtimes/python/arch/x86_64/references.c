#include "daemon/worker/runtimes/python/references.h"

#include "daemon/worker/runtimes/arch/x86_64/decode.h"

#define REGISTERS 16
#define MOD_NO_DISPLACEMENT 0
#define MOD_REGISTER 3
#define RM_HAS_SIB 4
#define RM_RIP 5

/* The address of its operand in memory, or 0. `values` has what `lea` last put in each register. */
static uint64_t operand_address(const ZydisDecodedInstruction *instruction, uint64_t next,
				const uint64_t *values)
{
	uint8_t mod = instruction->raw.modrm.mod, rm = instruction->raw.modrm.rm;
	uint64_t base = values[(instruction->raw.rex.B << 3 | rm) % REGISTERS];

	if (!(instruction->attributes & ZYDIS_ATTRIB_HAS_MODRM) || mod == MOD_REGISTER ||
	    rm == RM_HAS_SIB)
		return 0;
	if (mod == MOD_NO_DISPLACEMENT && rm == RM_RIP)
		base = next;
	return base ? base + instruction->raw.disp.value : 0;
}

bool python_any_reference(struct bytes code, uint64_t address,
			  bool (*visit)(void *ctx, struct reference reference), void *ctx)
{
	ZydisDecodedInstruction instruction;
	uint64_t values[REGISTERS] = {0};

	for (size_t at = 0; at < code.size;) {
		struct reference reference = {.pc = address + at};

		if (!x86_decode(code, at, &instruction, NULL)) {
			at++;
			continue;
		}
		at += instruction.length;
		reference.address = operand_address(&instruction, address + at, values);
		if (instruction.mnemonic == ZYDIS_MNEMONIC_LEA)
			values[(instruction.raw.rex.R << 3 | instruction.raw.modrm.reg) %
			       REGISTERS] = reference.address;
		else if (instruction.mnemonic == ZYDIS_MNEMONIC_MOV &&
			 instruction.raw.imm[0].size == 32) /* in a program at a fixed address */
			reference.address = instruction.raw.imm[0].value.u;
		else
			reference.is_load = true;
		if (reference.address && visit(ctx, reference))
			return true;
	}
	return false;
}
