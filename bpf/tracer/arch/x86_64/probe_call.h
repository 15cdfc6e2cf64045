/*
 * From Linux 6.18 a uprobe on a long nop is no breakpoint. The kernel turns the nop into a call of
 * a page named [uprobes-trampoline], which makes a system call. No CFI describes either, so this
 * takes a thread's registers back to the nop. It follows arch/x86/kernel/uprobes.c.
 *
 *	The first form, for a nop of 5 bytes:	call trampoline
 *	The second, for a nop of 10 bytes:	lea -128(%rsp), %rsp; call trampoline
 *
 * A kernel has one of them. The code itself tells which, so that a backport makes no difference.
 */
#pragma once

#include "bpf/tracer/arch/x86_64/thread.h"
#include "bpf/tracer/thread_regs.h"
#include "bpf/tracer/user_memory.h"

#define X86_CALL 0xe8
#define X86_CALL_SIZE 5

/* The trampoline: push rcx, r11 and rax; mov $336, %rax; syscall; pop the three; ret [$128]. */
#define TRAMPOLINE_WORD_0 0x50c0c74850534151ULL
#define TRAMPOLINE_WORD_1 0x5b4158050f000001ULL
#define TRAMPOLINE_AFTER_SYSCALL 13
#define TRAMPOLINE_RETURN 17
#define X86_RETURN_AND_POP 0xc2

/* The last four bytes of the lea, and of what takes its place when the probe is removed. */
#define LEA_TAIL 0x8024648d
#define NOP_TAIL 0x841f0f2e

/* What the call and the trampoline have pushed by the time of the system call. */
struct probe_call_frame {
	__u64 ax, r11, cx, return_address;
};

/* The forms are numbered by the size of their nop. */
enum {
	PROBE_CALL_NONE,
	PROBE_CALL_SHORT = 5,
	PROBE_CALL_LONG = 10
};

static __always_inline __u64 probe_call_gap(__u64 form)
{
	return form == PROBE_CALL_LONG ? ARCH_RED_ZONE : 0;
}

static long check_trampoline_vma(struct task_struct *task __attribute__((unused)),
				 struct vm_area_struct *vma, void *found)
{
	*(__u64 *)found = (vma->vm_flags & (VM_EXEC | VM_IO)) == (VM_EXEC | VM_IO);
	return 0;
}

/* The form of the trampoline in this page, or -EFAULT if the page is not resident. */
GLOBAL_SUBPROG int trampoline_form(__u64 page)
{
	__u64 code[3];

	if (bpf_probe_read_user(code, sizeof(code), (void *)page))
		return -EFAULT;
	if (code[0] != TRAMPOLINE_WORD_0 || code[1] != TRAMPOLINE_WORD_1)
		return PROBE_CALL_NONE;
	return (__u8)(code[2] >> 8) == X86_RETURN_AND_POP ? PROBE_CALL_LONG : PROBE_CALL_SHORT;
}

/* The form of the patched nop that ends at this address, if one does. */
GLOBAL_SUBPROG int probe_call_form(__u64 end)
{
	__u64 call = 0, target, found = 0;
	__u32 before = 0;
	int form;

	bpf_probe_read_user(&call, X86_CALL_SIZE, (void *)(end - X86_CALL_SIZE));
	target = end + (__s32)(call >> 8);
	if ((__u8)call != X86_CALL || target % WALK_PAGE_SIZE)
		return PROBE_CALL_NONE;
	form = trampoline_form(target);
	if (form >= 0)
		return form;

	/* The trampoline is not resident before its first instruction has run. */
	find_current_vma(target, check_trampoline_vma, &found);
	if (!found)
		return PROBE_CALL_NONE;
	read_user(&before, sizeof(before), end - X86_CALL_SIZE - sizeof(before));
	return before == LEA_TAIL || before == NOP_TAIL ? PROBE_CALL_LONG : PROBE_CALL_SHORT;
}

/* How many registers are on the stack when the pc is at this offset in the trampoline. */
static __always_inline __u64 trampoline_pushes(__u64 offset)
{
	if (offset == 0 || offset == TRAMPOLINE_RETURN)
		return 0;
	if (offset == 1 || offset == 16)
		return 1;
	return offset == 3 || offset == 14 ? 2 : 3;
}

/* Pops that many registers and the return address, and goes back to the nop's start. */
GLOBAL_SUBPROG int undo_probe_call(struct thread_regs *thread, __u64 pushes, __u64 form)
{
	__u64 *regs, slot;

	if (!thread)
		return false;
	regs = thread->value;
	slot = regs[X86_SP] + pushes * sizeof(slot);
	if (pushes >= 1)
		regs[X86_CX] = read_user_word(slot - sizeof(slot));
	if (pushes >= 2)
		regs[X86_R11] = read_user_word(slot - 2 * sizeof(slot));
	if (pushes >= 3)
		regs[X86_AX] = read_user_word(slot - 3 * sizeof(slot));
	regs[X86_IP] = read_user_word(slot) - form;
	regs[X86_SP] = slot + sizeof(slot) + probe_call_gap(form);
	return true;
}

static __always_inline bool leave_trampoline(struct thread_regs *thread)
{
	__u64 *regs, offset, end;
	int form;

	regs = thread->value;
	offset = regs[X86_IP] % WALK_PAGE_SIZE;
	if (offset > TRAMPOLINE_RETURN)
		return false;
	form = trampoline_form(regs[X86_IP] - offset);
	if (form < 0 && !offset)
		form = probe_call_form(read_user_word(regs[X86_SP]));
	if (form <= 0)
		return false;

	/* The system call restores sp and the pc one by one. It may have done only sp. */
	end = read_user_word(regs[X86_SP] + offsetof(struct probe_call_frame, return_address));
	if (offset == TRAMPOLINE_AFTER_SYSCALL && !probe_call_form(end)) {
		__u64 slot = regs[X86_SP] - probe_call_gap(form) - sizeof(slot);

		if (probe_call_form(read_user_word(slot)))
			regs[X86_SP] = slot - offsetof(struct probe_call_frame, return_address);
	}
	return undo_probe_call(thread, trampoline_pushes(offset), form);
}

/*
 * Handles the moment in the system call when the pc is the nop's but sp is still the trampoline's.
 * The saved registers tell such a frame from the remains of an earlier one.
 */
static __always_inline bool leave_system_call(struct thread_regs *thread)
{
	struct probe_call_frame frame;
	__u64 form;

	if (bpf_probe_read_user(&frame, sizeof(frame), (void *)thread->value[X86_SP]))
		return false;
	form = frame.return_address - thread->value[X86_IP];
	if ((form != PROBE_CALL_SHORT && form != PROBE_CALL_LONG) ||
	    frame.cx != thread->value[X86_CX] || frame.r11 != thread->value[X86_R11] ||
	    frame.ax != thread->value[X86_AX] || probe_call_form(frame.return_address) != (int)form)
		return false;
	return undo_probe_call(thread, 3, form);
}

/* Returns whether the registers have changed. They are then as before the nop. */
GLOBAL_SUBPROG int arch_leave_probe_call(struct thread_regs *thread)
{
	if (!thread)
		return false;
	if (leave_trampoline(thread) || leave_system_call(thread))
		return true;
	if (probe_call_form(thread->value[X86_IP] + X86_CALL_SIZE) != PROBE_CALL_LONG)
		return false;
	/* Between the lea and the call. */
	thread->value[X86_IP] -= PROBE_CALL_LONG - X86_CALL_SIZE;
	thread->value[X86_SP] += ARCH_RED_ZONE;
	return true;
}

/* A process's flags became a bitmap in Linux 6.18, which also brought these calls. */
#define arch_has_probe_calls() bpf_core_field_exists(struct mm_struct___6_18, flags.__mm_flags)

/* A thread without `utask` can be on its way to its first probe, so the process's flags count. */
static __always_inline bool arch_has_probes(const struct task_struct *task)
{
	const struct mm_struct___6_18 *mm = (void *)task->mm;

	return arch_has_probe_calls() &&
	       (task->utask || mm->flags.__mm_flags[0] & MMF_HAS_UPROBES_MASK);
}

static __always_inline bool arch_may_call_probe(const struct task_struct *task,
						const struct pt_regs *regs)
{
	long call = arch_syscall(regs);

	return (call == -1 || call == X86_SYS_UPROBE) && arch_has_probes(task);
}

/* For the pc that a signal has interrupted. A trampoline may not be resident at its start. */
static __always_inline bool arch_may_be_in_probe_call(__u64 pc)
{
	__u64 offset = pc % WALK_PAGE_SIZE;

	if (!arch_has_probes(bpf_get_current_task_btf()))
		return false;
	return (offset <= TRAMPOLINE_RETURN && trampoline_form(pc - offset) != PROBE_CALL_NONE) ||
	       probe_call_form(pc + X86_CALL_SIZE) == PROBE_CALL_LONG;
}

/* Every signal context has this word: the selectors cs, gs, fs and ss in struct sigcontext. */
#define ARCH_SIGNAL_MARK (0x2bULL << 48 | X86_USER_CS)
#define ARCH_SIGNAL_MARK_OFFSET 184
