#include "client/cli/arch/arch.h"

#include <asm/ptrace.h>
#include <elf.h>

#include "client/cli/base/util.h"

const uint16_t arch_elf_machine = EM_X86_64;

int arch_argument_offset(int number)
{
	static const int offsets[] = {
		offsetof(struct pt_regs, rdi), offsetof(struct pt_regs, rsi),
		offsetof(struct pt_regs, rdx), offsetof(struct pt_regs, rcx),
		offsetof(struct pt_regs, r8),  offsetof(struct pt_regs, r9),
	};

	return (size_t)number < ARRAY_SIZE(offsets) ? offsets[number] : -1;
}

int arch_return_value_offset(void)
{
	return offsetof(struct pt_regs, rax);
}

uint64_t arch_loaded_address(const uint8_t *code, size_t size, uint64_t address)
{
	int32_t operand;

	/* lea operand(%rip), %reg */
	if (size >= 7 && (code[0] & 0xfb) == 0x48 && code[1] == 0x8d && (code[2] & 0xc7) == 0x05) {
		memcpy(&operand, code + 3, sizeof(operand));
		return address + 7 + (int64_t)operand;
	}
	/* mov $operand, %reg, in code that is not position-independent */
	if (size >= 5 && (code[0] & 0xf8) == 0xb8) {
		memcpy(&operand, code + 1, sizeof(operand));
		return (uint32_t)operand;
	}
	return 0;
}
