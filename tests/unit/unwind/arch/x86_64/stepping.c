#include "tests/unit/unwind/stepping.h"

struct subject arch_subjects[] = {
	{SUBJECT_OF("gcc"), .has_all_cfi = true},
	{SUBJECT_OF("lld"), .has_all_cfi = true},
	{SUBJECT_OF("ibt"), .has_all_cfi = true},
	{SUBJECT_OF("static"), .has_all_cfi = true},
	{SUBJECT_OF("static_pie"), .has_all_cfi = true},
	{SUBJECT_OF("musl")},
	{0},
};

const unsigned arch_syscall_size = 2;

enum instruction arch_decode(uint64_t bytes)
{
	/* addr32, bnd, rep, notrack and REX */
	while ((bytes & 0xff) == 0x67 || (bytes & 0xfe) == 0xf2 || (bytes & 0xff) == 0x3e ||
	       (bytes & 0xf0) == 0x40)
		bytes >>= 8;
	if ((bytes & 0xff) == 0xe8 || (bytes & 0x38ff) == 0x10ff)
		return CALL;
	if ((bytes & 0xff) == 0xc3)
		return RETURN;
	return (bytes & 0xffff) == 0x050f ? SYSCALL : OTHER;
}

void arch_prepare(pid_t pid __attribute__((unused)),
		  const struct subject *subject __attribute__((unused)),
		  struct walk_start *start __attribute__((unused)))
{
}

bool arch_emulate(pid_t pid __attribute__((unused)),
		  struct user_regs_struct *regs __attribute__((unused)),
		  uint64_t bytes __attribute__((unused)))
{
	return false;
}

bool arch_has_wrong_cfi(uint64_t pc __attribute__((unused)), size_t depth __attribute__((unused)))
{
	return false;
}

void arch_dwarf_registers(const struct user_regs_struct *r, __u64 *out)
{
	const __u64 regs[] = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8,
			      r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip};

	memcpy(out, regs, sizeof(regs));
}

uint64_t arch_syscall_number(const struct user_regs_struct *regs)
{
	return regs->rax;
}

uint64_t arch_return_address(struct process *process, const struct user_regs_struct *regs)
{
	return process_word(process, regs->rsp);
}
