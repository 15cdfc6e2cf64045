/* What stackctl knows about the processor. Each folder beside this file implements it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

extern const uint16_t arch_elf_machine;

/* Offsets in struct pt_regs. The first gives -1 for an argument that is not in a register. */
int arch_argument_offset(int number);
int arch_return_value_offset(void);

/*
 * Reads `code`, which is loaded at `address`, as an instruction that puts an address into a
 * register, and returns that address, or 0. The caller need not know where instructions start,
 * and so must check the result.
 */
uint64_t arch_loaded_address(const uint8_t *code, size_t size, uint64_t address);
