#include "daemon/worker/runtimes/arch/x86_64/decode.h"
#include "daemon/worker/runtimes/interpreter/machine_code.h"

#define REGISTERS 16
#define STACK_GUARD 0x28 /* from the thread pointer */
#define MAX_NUMBERS 16

/* Start with zeros and a function. */
struct reading {
	struct machine_function function;
	size_t next;
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool read_next(struct reading *reading)
{
	if (!x86_decode(reading->function.code, reading->next, &reading->instruction,
			reading->operands))
		return false;
	reading->next += reading->instruction.length;
	return true;
}

/* The address that an operand gives relative to the pc, or 0. */
static uint64_t target_of(const struct reading *reading, size_t index)
{
	const ZydisDecodedOperand *operand = &reading->operands[index];
	uint64_t pc = reading->function.address + reading->next;

	if (index >= reading->instruction.operand_count_visible)
		return 0;
	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative)
		return pc + operand->imm.value.u;
	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RIP)
		return pc + operand->mem.disp.value;
	return 0;
}

/* What is known of a register: the sum that `struct interpreter_tls` describes, or just its parts.
 */
struct value {
	bool known, is_address; /* the second: it has the thread's pointer or block in it */
	struct interpreter_tls sum;
};

static struct value *value_in(struct value *registers, ZydisRegister name)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

	return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
		       ? &registers[whole - ZYDIS_REGISTER_RAX]
		       : NULL;
}

static struct value add(struct value first, struct value second)
{
	return (struct value){first.known && second.known,
			      first.is_address || second.is_address,
			      {first.sum.module_slot | second.sum.module_slot,
			       first.sum.offset_slot | second.sum.offset_slot,
			       (int64_t)((uint64_t)first.sum.offset + second.sum.offset)}};
}

static struct value number(uint64_t offset)
{
	return (struct value){.known = true, .sum.offset = (int64_t)offset};
}

static struct value address_of(struct value *registers, const ZydisDecodedOperand *operand)
{
	struct value address = number(operand->mem.disp.value);
	const struct value *base = value_in(registers, operand->mem.base);
	const struct value *index = value_in(registers, operand->mem.index);

	address.is_address = operand->mem.segment == ZYDIS_REGISTER_FS;
	address = base ? add(address, *base) : address;
	return index ? add(address, *index) : address;
}

/* The value of the second operand. Sets `variable` if that is a thread-local one. */
static struct value source_of(const struct reading *reading, struct value *registers,
			      struct value *variable)
{
	const ZydisDecodedOperand *source = &reading->operands[1];
	bool is_lea = reading->instruction.mnemonic == ZYDIS_MNEMONIC_LEA;
	uint64_t target = target_of(reading, 1);
	struct value address;

	if (source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return number(source->imm.value.u);
	if (source->type == ZYDIS_OPERAND_TYPE_REGISTER && value_in(registers, source->reg.value))
		return *value_in(registers, source->reg.value);
	if (source->type != ZYDIS_OPERAND_TYPE_MEMORY)
		return (struct value){0};
	if (target)
		return is_lea ? number(target)
			      : (struct value){.known = true, .sum.offset_slot = target};
	address = address_of(registers, source);
	if (is_lea)
		return address;
	if (address.sum.module_slot || address.sum.offset_slot ||
	    (address.sum.offset && address.sum.offset != STACK_GUARD))
		*variable = address;
	else if (!address.sum.offset && address.is_address)
		return address; /* the thread pointer points to itself */
	return (struct value){0};
}

/* __tls_get_addr() has its slots in rdi. A descriptor is in rax, and its second word the result. */
static void follow_call(const struct reading *reading, struct value *registers)
{
	const ZydisDecodedOperand *callee = &reading->operands[0];
	struct value *result = value_in(registers, ZYDIS_REGISTER_RAX);
	const struct value *argument = value_in(registers, ZYDIS_REGISTER_RDI);

	if (callee->type == ZYDIS_OPERAND_TYPE_MEMORY && callee->mem.base == ZYDIS_REGISTER_RAX)
		*result = (struct value){.known = result->known,
					 .sum.offset_slot = result->sum.offset + sizeof(uint64_t)};
	else
		*result = (struct value){.known = argument->known,
					 .is_address = true,
					 .sum.module_slot = argument->sum.offset};
}

/*
 * Compilers and linkers have many ways to reach one, so this follows the values in the registers.
 */
bool machine_find_tls(struct machine_function function, struct interpreter_tls *out)
{
	struct value registers[REGISTERS] = {0}, variable = {0};
	struct reading reading = {.function = function};

	while (!(variable.known && variable.is_address)) {
		const ZydisDecodedOperand *first = &reading.operands[0];
		struct value *to;

		if (!read_next(&reading))
			return false;
		if (reading.instruction.mnemonic == ZYDIS_MNEMONIC_CALL) {
			follow_call(&reading, registers);
			continue;
		}
		if (!reading.instruction.operand_count_visible ||
		    first->type != ZYDIS_OPERAND_TYPE_REGISTER ||
		    !(first->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) ||
		    !(to = value_in(registers, first->reg.value)))
			continue;
		if (reading.instruction.mnemonic == ZYDIS_MNEMONIC_ADD)
			*to = add(*to, source_of(&reading, registers, &variable));
		else if (reading.instruction.mnemonic == ZYDIS_MNEMONIC_MOV ||
			 reading.instruction.mnemonic == ZYDIS_MNEMONIC_LEA)
			*to = source_of(&reading, registers, &variable);
		else
			*to = (struct value){0};
	}
	*out = variable.sum;
	return true;
}

size_t machine_find_calls(struct machine_function function, struct machine_call *out, size_t limit)
{
	struct reading reading = {.function = function};
	size_t count = 0;

	while (count < limit && read_next(&reading)) {
		uint64_t target = target_of(&reading, 0);

		if ((reading.instruction.mnemonic == ZYDIS_MNEMONIC_CALL ||
		     reading.instruction.mnemonic == ZYDIS_MNEMONIC_JMP) &&
		    target && !machine_is_within(function, target))
			out[count++] =
				(struct machine_call){target, function.address + reading.next};
	}
	return count;
}

bool machine_sets_jump(struct machine_function function)
{
	struct reading reading = {.function = function};

	while (read_next(&reading)) {
		const ZydisDecodedOperand *source = &reading.operands[1];
		ZydisMnemonic mnemonic = reading.instruction.mnemonic;

		/* The second is for an executable at a fixed address. */
		if ((mnemonic == ZYDIS_MNEMONIC_LEA &&
		     machine_is_within(function, target_of(&reading, 1))) ||
		    (mnemonic == ZYDIS_MNEMONIC_MOV &&
		     source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
		     machine_is_within(function, source->imm.value.u)))
			return true;
	}
	return false;
}

uint64_t machine_find_pair(struct machine_function function, uint64_t distance)
{
	struct reading reading = {.function = function};
	uint64_t numbers[MAX_NUMBERS];
	size_t count = 0;

	while (read_next(&reading)) {
		size_t index = target_of(&reading, 0) ? 0 : 1;
		uint64_t target = target_of(&reading, index);

		if (!target || reading.operands[index].type != ZYDIS_OPERAND_TYPE_MEMORY)
			continue;
		if (reading.operands[index].size == 32 && count < MAX_NUMBERS)
			numbers[count++] = target;
		for (size_t i = 0; i < count && reading.operands[index].size == 64; i++) {
			if (target == numbers[i] + distance)
				return target;
		}
	}
	return 0;
}
