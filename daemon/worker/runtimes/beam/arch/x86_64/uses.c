#include "daemon/worker/runtimes/beam/arch/x86_64/uses.h"

#include "daemon/worker/elf/fde_starts.h"
#include "daemon/worker/runtimes/arch/x86_64/decode.h"

#define MAX_CODE 4096
#define REGISTERS 17

/* In a file that is not position-independent, a constant this large is an address. */
#define MIN_ADDRESS 0x400000

struct reading {
	struct uses *uses;
	const struct use *from[REGISTERS]; /* the use that gave each register its value */
	bool has_called;
	uint64_t next;
};

static unsigned number_of(ZydisRegister reg)
{
	reg = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
	return reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15 ? reg - ZYDIS_REGISTER_RAX + 1
								      : 0;
}

static unsigned register_in(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(operand->reg.value) : 0;
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister reg)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == reg;
}

static const struct use *add(struct reading *reading, struct use use)
{
	struct uses *uses = reading->uses;

	use.next = reading->next;
	if (uses->count == USES_MAX)
		return NULL;
	uses->list[uses->count] = use;
	return &uses->list[uses->count++];
}

static const struct use *add_memory(struct reading *reading, const ZydisDecodedOperand *operand,
				    const ZydisDecodedOperand *value)
{
	struct use use = {.kind = USE_LOAD,
			  .size = operand->size / 8,
			  .base = operand->mem.index ? 0 : number_of(operand->mem.base),
			  .offset = operand->mem.disp.value,
			  .value_from = reading->from[register_in(value)]};

	if (operand->mem.segment == ZYDIS_REGISTER_FS)
		return NULL;
	if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
		use.kind = USE_ADDRESS;
	else if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
		use.kind = USE_STORE;
	use.base_from = reading->from[use.base];
	if (operand->mem.base == ZYDIS_REGISTER_RIP)
		use.global = reading->next + use.offset;
	else if (use.offset >= MIN_ADDRESS)
		use.global = use.offset;
	else if (use.base_from && use.base_from->kind == USE_ADDRESS && use.base_from->global)
		use.global = use.base_from->global + use.offset;
	return add(reading, use);
}

/* Returns the use that gives the first operand its value, if any does. */
static const struct use *add_constant(struct reading *reading, ZydisMnemonic mnemonic, unsigned reg,
				      const ZydisDecodedOperand *constant)
{
	uint64_t value = constant->imm.value.u;

	if (mnemonic == ZYDIS_MNEMONIC_SHL)
		reading->uses->shifts |= 1ULL << value % 64;
	if (value >= MIN_ADDRESS && value <= INT32_MAX)
		return add(reading, (struct use){.kind = USE_ADDRESS, .global = value});
	if (mnemonic != ZYDIS_MNEMONIC_ADD && mnemonic != ZYDIS_MNEMONIC_SUB)
		return NULL;
	value = mnemonic == ZYDIS_MNEMONIC_SUB ? -value : value;
	return add(reading, (struct use){.kind = USE_ADDRESS,
					 .base = reg,
					 .offset = (int64_t)value,
					 .base_from = reading->from[reg]});
}

static void follow_prologue(struct uses *uses, ZydisMnemonic mnemonic,
			    const ZydisDecodedOperand *operands)
{
	if (mnemonic == ZYDIS_MNEMONIC_PUSH)
		uses->fp_offset += sizeof(uint64_t);
	else if (mnemonic == ZYDIS_MNEMONIC_SUB && is_register(&operands[0], ZYDIS_REGISTER_RSP))
		uses->fp_offset += operands[1].imm.value.u;
	else if (mnemonic == ZYDIS_MNEMONIC_MOV && is_register(&operands[0], ZYDIS_REGISTER_RBP) &&
		 is_register(&operands[1], ZYDIS_REGISTER_RSP))
		uses->fp_offset = 0;
}

static void read_instruction(struct reading *reading, const ZydisDecodedInstruction *instruction,
			     const ZydisDecodedOperand *operands)
{
	const ZydisDecodedOperand *first = &operands[0], *second = &operands[1];
	ZydisMnemonic mnemonic = instruction->mnemonic;
	unsigned reg = register_in(first);
	const struct use *source = NULL;

	if (!instruction->operand_count_visible || mnemonic == ZYDIS_MNEMONIC_NOP)
		return;
	if (mnemonic == ZYDIS_MNEMONIC_CALL) {
		reading->has_called = true;
		reading->from[number_of(ZYDIS_REGISTER_RAX)] = NULL;
		if (first->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
			add(reading, (struct use){.kind = USE_CALL,
						  .global = reading->next + first->imm.value.u});
		return;
	}
	if (!reading->has_called)
		follow_prologue(reading->uses, mnemonic, operands);
	if (first->type == ZYDIS_OPERAND_TYPE_MEMORY)
		add_memory(reading, first, second);
	else if (second->type == ZYDIS_OPERAND_TYPE_MEMORY)
		source = add_memory(reading, second, second);
	else if (second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		source = add_constant(reading, mnemonic, reg, second);
	else if (mnemonic == ZYDIS_MNEMONIC_MOV)
		source = reading->from[register_in(second)];
	if (reg && (first->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
		reading->from[reg] = source;
}

void uses_list(const struct elf_file *file, uint64_t address, struct uses *out)
{
	struct reading reading = {.uses = out};
	ZydisDecodedInstruction instruction;
	uint8_t copy[MAX_CODE];
	struct bytes code = {copy, 0};

	out->count = out->fp_offset = out->shifts = 0;
	if (!fde_range_at(file, address, &out->start, &out->size))
		return;
	code.size = elf_file_read_at(file, out->start, copy,
				     out->size < sizeof(copy) ? out->size : sizeof(copy));
	for (size_t at = 0;; at += instruction.length) {
		ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT] = {0};

		if (!x86_decode(code, at, &instruction, operands))
			return;
		reading.next = out->start + at + instruction.length;
		read_instruction(&reading, &instruction, operands);
	}
}
