/* What single-stepping needs to know of the processor. Each folder of arch/ implements it. */
#pragma once

#include <sys/user.h>

#include "tests/unit/unwind/process.h"

struct subject {
	const char *name, *path;
	bool has_all_cfi;     /* false for Debian's musl */
	bool skips_loader;    /* its start-up is most of the steps */
	bool without_signing; /* no loader signs the addresses that the PLT checks */
};

#define SUBJECT_OF(toolchain) .name = "every_instruction " toolchain, .path = SUBJECT toolchain

/* Ends with one that has no path. */
extern struct subject arch_subjects[];

enum instruction {
	OTHER,
	CALL,
	RETURN,
	SYSCALL,
};

/* Takes the eight bytes at the pc. */
enum instruction arch_decode(uint64_t bytes);
extern const unsigned arch_syscall_size;

/* Readies a child that has just made its exec, and notes in `start` what the kernel would. */
void arch_prepare(pid_t pid, const struct subject *subject, struct walk_start *start);

/* Does the next instruction in the child's place, if a step would keep it from ever succeeding. */
bool arch_emulate(pid_t pid, struct user_regs_struct *regs, uint64_t bytes);

/* Whether the start-up files describe this instruction wrongly, which has `depth` callers. */
bool arch_has_wrong_cfi(uint64_t pc, size_t depth);

void arch_dwarf_registers(const struct user_regs_struct *regs, __u64 *out);
uint64_t arch_syscall_number(const struct user_regs_struct *regs);

/* At a function's first instruction. */
uint64_t arch_return_address(struct process *process, const struct user_regs_struct *regs);
