/*
 * While the kernel copies 2 MiB of small pages into a huge one, they are in no page table, so BPF
 * can't read them. A thread that touched them would wait, and so does a call. The copier holds the
 * process's mmap_lock for writing: see collapse_huge_page() in Linux's mm/khugepaged.c.
 */
#pragma once

#include "bpf/runtimes/core/collection.h"
#include "bpf/tracer/kernel/mmap_lock.h"
#include "bpf/tracer/thread.h"

/*
 * A few milliseconds, which is ten times what a copy takes. There has to be a limit, since the
 * copier may be waiting for this CPU to take an interrupt.
 */
#define COLLAPSE_MAX_SPINS (1 << 18)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct task_struct___running {
	void *stack;
	char on_cpu; /* its lowest byte */
};

#pragma clang attribute pop

struct collapse {
	struct mm_struct___locked *mm;
	struct task_struct___running *copier;
};

static __always_inline bool collapse_goes_on(const struct collapse *collapse)
{
	struct task_struct___running *copier = collapse->copier;
	struct mm_struct___locked *mm = collapse->mm;
	__u64 owner = BPF_CORE_READ(mm, mmap_lock.owner.counter) & ~RWSEM_OWNER_FLAGS;

	return owner == (__u64)copier && BPF_CORE_READ(copier, on_cpu);
}

LOOP_CALLBACK(collapse_spin, const struct collapse *collapse)
{
	return !collapse_goes_on(collapse);
}

/* Whether a task that holds the lock is khugepaged, or may have asked for a collapse. */
static __always_inline bool is_copier(struct task_struct___running *task,
				      struct collection *collection)
{
	struct task_struct *self = bpf_get_current_task_btf();
	struct pt_regs *regs = (void *)collection->memory;
	__u64 own_regs = bpf_task_pt_regs(self), at;

	if (!BPF_CORE_READ((struct task_struct *)task, mm))
		return true;
	/* All tasks have their registers at one place in the stack. The copy makes it a number. */
	bpf_probe_read_kernel(&at, sizeof(at), &own_regs);
	at += (__u64)BPF_CORE_READ(task, stack) -
	      (__u64)BPF_CORE_READ((struct task_struct___running *)self, stack);
	bpf_probe_read_kernel(regs, bpf_core_type_size(struct pt_regs), (void *)at);
	return arch_syscall(regs) == __NR_madvise || arch_syscall(regs) == __NR_process_madvise;
}

/*
 * Waits while another CPU makes a huge page of the current process's, and returns whether it did. A
 * sample never waits: it would not have time to, and the next one is as good.
 */
GLOBAL_SUBPROG int await_collapse(struct scratch *work)
{
	struct mm_struct___locked *mm = NULL;
	struct collection *collection;
	struct collapse collapse;

	if (takes_samples || walks_other_task || !work ||
	    !bpf_core_field_exists(mm->mmap_lock.owner))
		return false;
	collapse.mm = mm = (void *)bpf_get_current_task_btf()->mm;
	if (!(mm->mmap_lock.count.counter & RWSEM_WRITER_LOCKED))
		return false;
	collapse.copier = (void *)(mm->mmap_lock.owner.counter & ~RWSEM_OWNER_FLAGS);
	collection = lane_collection(work);
	if (!collection || (__u64)collapse.copier == bpf_get_current_task() ||
	    !collapse_goes_on(&collapse) || !is_copier(collapse.copier, collection))
		return false;
	bpf_loop(COLLAPSE_MAX_SPINS, collapse_spin, &collapse, 0);
	return true;
}
