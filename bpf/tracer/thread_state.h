/*
 * Fills `struct walk_start` from the current thread, undoing what uprobes have done to it. It
 * follows kernel/events/uprobes.c.
 */
#pragma once

#include "bpf/tracer/thread.h"
#include "bpf/tracer/maps.h"

#include ARCH_FILE(probe_call.h)

/* A stack that has no user part is complete after its kernel frames. */
#define NO_USER_STACK STACKD_END_COMPLETE

LOOP_CALLBACK_ON(copy_pending_return, struct walk_start *start)
{
	struct walk_return *pending = &ELEMENT(start->returns, index);
	struct return_instance *instance;

	/* Until it is filled, an element's `slot` holds the next address in the kernel's list. */
	instance = (void *)pending->slot;
	if (!instance)
		return true;
	pending->slot = BPF_CORE_READ(instance, stack);
	pending->original = BPF_CORE_READ(instance, orig_ret_vaddr);
	start->return_count = index + 1;
	if (index + 1 < WALK_MAX_RETURNS)
		ELEMENT(start->returns, index + 1).slot = (__u64)BPF_CORE_READ(instance, next);
	return false;
}

/* If a probed function is returning, makes its caller the leaf. */
static __always_inline void undo_uretprobe_return(struct walk_start *start)
{
	bool in_trampoline;
	__u64 *regs;

	regs = start->regs;
	in_trampoline = regs[ARCH_REG_PC] - start->trampoline < ARCH_XOL_SLOT_SIZE;
	for (__u32 i = 0; i < WALK_MAX_RETURNS && i < start->return_count; i++) {
		const struct walk_return *pending = &start->returns[i];
		__u64 sp = pending->slot - ARCH_RA_OFFSET;

		if (sp < regs[ARCH_REG_SP])
			continue;
		if (in_trampoline
			    ? sp - regs[ARCH_REG_SP] <= ARCH_TRAMPOLINE_PUSHES
			    : sp == regs[ARCH_REG_SP] && pending->original == regs[ARCH_REG_PC]) {
			regs[ARCH_REG_PC] = pending->original;
			regs[ARCH_REG_SP] = sp;
			start->flags = START_AFTER_INSTRUCTION;
		}
		break;
	}
}

/* Takes the pc out of the kernel's page for single steps. Returns false if it is still there. */
GLOBAL_SUBPROG int undo_uprobes(struct walk_start *start)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct uprobe_task *probes = task->utask;
	__u64 *pc;

	if (!start)
		return false;
	pc = &start->regs[ARCH_REG_PC];
	start->trampoline = task->mm->uprobes_state.xol_area->vaddr;
	if (probes->xol_vaddr && *pc - probes->xol_vaddr <= ARCH_XOL_SLOT_SIZE)
		*pc += probes->vaddr - probes->xol_vaddr;
	else if (interrupts_uprobes && arch_after_breakpoint(start->regs))
		start->flags = START_AFTER_INSTRUCTION;

	if (probes->return_instances) {
		start->returns[0].slot = (__u64)BPF_CORE_READ(probes, return_instances);
		bpf_loop(WALK_MAX_RETURNS, copy_pending_return, &start, 0);
		undo_uretprobe_return(start);
	}
	if (start->trampoline && *pc - start->trampoline < WALK_PAGE_SIZE)
		return false;
	/* The walk compares it with addresses that have lost their signature bits. */
	start->trampoline &= ~start->signature_bits;
	return true;
}

/* Whether a uprobe's own program is calling. The kernel has put the registers right for that. */
static __always_inline bool called_by_uprobe(const struct pt_regs *regs)
{
	const struct stackd_slots *slots = interrupts_uprobes ? NULL : array_at(&call_slots, 0);

	for (int i = 0; slots && i < STACKD_SLOTS_PER_CPU; i++) {
		if (slots->slot[i].owner == (__u64)regs)
			return true;
	}
	return false;
}

/*
 * Whether an exec has replaced the address space, but not yet the registers. It holds the mutex
 * until setup_new_exec() of fs/exec.c, and sets sp last. A real-time kernel has other mutexes.
 */
static __always_inline bool registers_are_stale(struct task_struct *task, __u64 sp)
{
	if (!BPF_CORE_READ_BITFIELD(task, in_execve) || !bpf_core_field_exists(struct mutex, owner))
		return false;
	return sp != task->mm->start_stack && (task->signal->cred_guard_mutex.owner.counter &
					       ~MUTEX_FLAGS) != (long)bpf_get_current_task();
}

/* Returns WALK_RUNNING, or how the stack ends before its first user frame. */
static __always_inline walk_end read_user_state(struct task_struct *task, struct walk_start *start)
{
	const struct pt_regs *regs = (void *)bpf_task_pt_regs(task);

	/* During an exec the new address space has no code yet, and the registers are stale. */
	if ((task->flags & PF_KTHREAD) || !task->mm || !task->mm->start_code)
		return NO_USER_STACK;
	if (!arch_is_native(regs))
		return STACKD_END_UNSUPPORTED_ABI;
	arch_copy_regs(regs, start->regs);
	/* io_uring's and vhost's workers share an address space but never run in it. */
	if (!start->regs[ARCH_REG_SP])
		return NO_USER_STACK;
	if (registers_are_stale(task, start->regs[ARCH_REG_SP]))
		return NO_USER_STACK;
	start->flags = arch_after_syscall(regs) ? START_AFTER_INSTRUCTION : 0;
	start->return_count = 0;
	start->trampoline = 0;
	start->signature_bits = arch_signature_bits(task);
	start->vector_length = arch_vector_length(task);
	if (!bpf_core_field_exists(task->utask))
		return WALK_RUNNING;
	if (arch_may_call_probe(task, regs) && !called_by_uprobe(regs))
		arch_leave_probe_call((struct thread_regs *)start->regs);
	if (task->utask && !undo_uprobes(start))
		return STACKD_END_IN_PROBE;
	return WALK_RUNNING;
}

/* Must be inlined into the entry program, so that exactly one frame is ours to skip. */
static __always_inline void read_kernel_stack(void *ctx, struct walk_start *start)
{
	__u64 *frames = start->kernel;
	bool twice;
	long size;

	/* The helper is slow to find out that a sample of user code has no kernel stack. */
	if (takes_samples && ((const __s64 *)ctx)[ARCH_SAMPLE_PC] >= 0)
		return;
	twice = ARCH_MAY_REPEAT_PROGRAM && stack_starts_in_program &&
		bpf_get_stack(ctx, frames, 2 * sizeof(*frames), 0) > 0 && frames[0] == frames[1];
	size = bpf_get_stack(ctx, frames, sizeof(start->kernel), stack_starts_in_program ? 1 : 0);
	/* The helper would have given the client's program twice, and skip counts rely on that. */
	if (twice)
		frames[0] = frames[1];
	start->kernel_count = size > 0 ? size / sizeof(__u64) : 0;
}
