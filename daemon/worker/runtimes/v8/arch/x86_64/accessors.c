#include "daemon/worker/runtimes/v8/accessors.h"

#include "daemon/base/cursor.h"
#include "daemon/worker/runtimes/arch/x86_64/decode.h"
#include "daemon/worker/runtimes/v8/metadata.h"

#define MAX_INSTRUCTIONS 8

#define PIECE_SIZE (64 * KIB)
#define MAX_SEARCHED (256 * MIB)
#define MAX_NAME 64

/* lea NAME(%rip),%rdx; two moves between registers; mov $NUMBER,%ecx; call */
#define LOAD_NAME "\x48\x8d\x15"
#define NAME_END 7
#define MOVES_SIZE 6
#define LOAD_NUMBER 0xb9
#define CALL 0xe8
#define NAMED_CALL_SIZE 19

struct step {
	uint64_t next;
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* Returns false at the function's return. */
static bool advance(const struct elf_file *file, struct step *step)
{
	uint8_t code[ZYDIS_MAX_INSTRUCTION_LENGTH];
	size_t size = elf_file_read_at(file, step->next, code, sizeof(code));

	if (!x86_decode((struct bytes){code, size}, 0, &step->instruction, step->operands)) {
		step->instruction.mnemonic = ZYDIS_MNEMONIC_INVALID;
		return false;
	}
	step->next += step->instruction.length;
	return step->instruction.mnemonic != ZYDIS_MNEMONIC_RET;
}

/* Of the second operand, less any index. Of the registers only the result is known. */
static uint64_t source_address(const struct step *step, uint64_t result)
{
	const ZydisDecodedOperand *source = &step->operands[1];

	if (step->instruction.operand_count_visible != 2 ||
	    source->type != ZYDIS_OPERAND_TYPE_MEMORY)
		return 0;
	if (source->mem.base == ZYDIS_REGISTER_RIP)
		return step->next + source->mem.disp.value;
	if (source->mem.base == ZYDIS_REGISTER_NONE)
		return source->mem.disp.value;
	return source->mem.base == ZYDIS_REGISTER_RAX ? result + source->mem.disp.value : 0;
}

static bool sets_result(const struct step *step)
{
	const ZydisDecodedOperand *target = &step->operands[0];

	return step->instruction.operand_count_visible == 2 &&
	       target->type == ZYDIS_OPERAND_TYPE_REGISTER &&
	       (target->reg.value == ZYDIS_REGISTER_RAX || target->reg.value == ZYDIS_REGISTER_EAX);
}

uint64_t v8_value_returned(const struct elf_file *file, uint64_t function)
{
	struct step step = {.next = function};
	uint64_t result = 0;

	for (int i = 0; function && i < MAX_INSTRUCTIONS && advance(file, &step); i++) {
		uint64_t address = source_address(&step, result);
		bool is_move = step.instruction.mnemonic == ZYDIS_MNEMONIC_MOV;

		if (!sets_result(&step))
			continue;
		if (step.instruction.mnemonic == ZYDIS_MNEMONIC_LEA)
			result = address;
		else if (is_move && step.operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
			result = step.operands[1].imm.value.u;
		else if (is_move && address)
			result = v8_number_at(file, address, step.operands[0].size / 8);
		else
			return 0;
	}
	return step.instruction.mnemonic == ZYDIS_MNEMONIC_RET ? result : 0;
}

uint64_t v8_address_used(const struct elf_file *file, uint64_t function)
{
	struct step step = {.next = function};
	uint64_t address = 0;

	for (int i = 0; function && !address && i < MAX_INSTRUCTIONS && advance(file, &step); i++)
		address = source_address(&step, 0);
	return address;
}

void v8_list_named_numbers(const struct elf_file *file,
			   void (*visit)(void *ctx, const char *name, uint32_t number), void *ctx)
{
	uint8_t piece[PIECE_SIZE];
	size_t size = sizeof(piece);
	GElf_Shdr text = v8_code_section(file);

	for (uint64_t at = 0; size == sizeof(piece) && at < MAX_SEARCHED;
	     at += size - NAMED_CALL_SIZE) {
		size = elf_file_read_some(file, elf_section_extent(&text), at, piece,
					  sizeof(piece));
		for (const uint8_t *load = piece;
		     (load = memmem(load, piece + size - load, LOAD_NAME, strlen(LOAD_NAME)));
		     load++) {
			struct cursor code = cursor_from((struct bytes){piece, size},
							 load - piece + strlen(LOAD_NAME));
			uint64_t address = text.sh_addr + at + (load - piece) + NAME_END +
					   cursor_signed(&code, sizeof(int32_t));
			char name[MAX_NAME + 1] = "";
			uint32_t number;

			cursor_take(&code, MOVES_SIZE);
			if (!cursor_accept(&code, LOAD_NUMBER))
				continue;
			number = cursor_unsigned(&code, sizeof(number));
			if (cursor_accept(&code, CALL) &&
			    elf_file_read_at(file, address, name, MAX_NAME))
				visit(ctx, name, number);
		}
	}
}
