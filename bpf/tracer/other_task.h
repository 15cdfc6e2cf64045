/* Fills the mirror of the task that an iterator is at. See bpf/abi/mirror.h. */
#pragma once

#include "bpf/tracer/kernel/mmap_lock.h"
#include "bpf/tracer/kernel/tasks.h"
#include "bpf/tracer/maps.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct mirror));
} mirror SEC(".maps");

/* The daemon tags these, so that they keep their types for the verifier in any subprogram. */
struct mirror_pointers {
	struct task_struct *task;
	struct pt_regs *regs;
};

ARRAY_MAP(mirror_pointers, BPF_MAP_TYPE_ARRAY, 0, 1, struct mirror_pointers);

/* No read of the walker's is longer than two pages. */
#define MIRROR_RANGE_PAGES 3

#define MIRROR_FIRST_SALT 0x9e3779b97f4a7c15ULL
#define MIRROR_MAX_SALTS 64

struct mirror_loop {
	struct mirror *mirror;
	struct task_struct *task;
};

/* Gives a page its range, and returns whether that has displaced another page's. */
static __always_inline bool mirror_index(struct mirror *copies, __u64 number)
{
	__u64 start = ELEMENT(copies->ranges, number).start, salt = mirror_state.salt;
	__u16 *entry = &ELEMENT(copies->index, mirror_hash(start, salt));
	const struct mirror_range *other = &ELEMENT(copies->ranges, *entry);

	*entry = number;
	return other->tried && other->start != start &&
	       mirror_hash(other->start, salt) == mirror_hash(start, salt);
}

static __always_inline void mirror_change_salt(void)
{
	mirror_state.salt = tag_mix(mirror_state.salt, MIRROR_FIRST_SALT) | 1;
	mirror_state.indexed = 0;
}

LOOP_CALLBACK(mirror_index_next, const struct mirror_loop *loop)
{
	if (mirror_state.indexed >= mirror_state.range_count)
		return true;
	if (mirror_index(loop->mirror, mirror_state.indexed++))
		mirror_change_salt();
	return false;
}

LOOP_CALLBACK(mirror_copy_wanted, const struct mirror_loop *loop)
{
	struct mirror *copies = loop->mirror;
	const struct mirror_read *read = &ELEMENT(copies->wanted, index);
	__u64 start = read->address & -(__u64)MIRROR_PAGE_SIZE;
	__u64 size =
		(read->address - start + read->size + MIRROR_PAGE_SIZE - 1) & -MIRROR_PAGE_SIZE;
	struct mirror_range *range = &ELEMENT(
		copies->ranges, ELEMENT(copies->index, mirror_hash(start, mirror_state.salt)));

	size = size ?: MIRROR_PAGE_SIZE;
	if (range->start == start && range->tried >= size)
		return false;
	if (mirror_state.page_count + MIRROR_RANGE_PAGES > MIRROR_PAGES) {
		mirror_state.is_closed = true;
		return true;
	}
	range = &ELEMENT(copies->ranges, mirror_state.range_count);
	*range = (struct mirror_range){
		.start = start,
		.copy = (__u64)ELEMENT(copies->pages, mirror_state.page_count),
		.tried = size,
	};
	/* A copy that fails leaves zeros, which end a string that runs into them. */
	for (__u64 done = 0; done < MIRROR_RANGE_PAGES * MIRROR_PAGE_SIZE && done < size;
	     done += MIRROR_PAGE_SIZE) {
		if (bpf_copy_from_user_task(ELEMENT(copies->pages, mirror_state.page_count++),
					    MIRROR_PAGE_SIZE, (void *)(start + done), loop->task,
					    0))
			break;
		range->readable += MIRROR_PAGE_SIZE;
	}
	/* So that the next read of the same page finds it. */
	if (mirror_state.indexed == mirror_state.range_count++)
		mirror_state.indexed++;
	if (mirror_index(copies, mirror_state.range_count - 1))
		mirror_change_salt();
	return false;
}

/* A process's threads mostly need the same pages, so those that the last one read are wanted. */
LOOP_CALLBACK(mirror_drop_range, const struct mirror_loop *loop)
{
	struct mirror_range *range = &ELEMENT(loop->mirror->ranges, index);

	if (range->was_read && mirror_state.wanted_count < MIRROR_WANTED - 1)
		ELEMENT(loop->mirror->wanted, mirror_state.wanted_count++) =
			(struct mirror_read){range->start, range->tried};
	range->tried = 0;
	return false;
}

static __always_inline void mirror_start_over(struct mirror_loop *loop, __u64 switches)
{
	const struct task_struct *task = loop->task;
	const struct task_struct___scheduled *scheduled = (void *)task;

	mirror_state.wanted_count = 0;
	bpf_loop(mirror_state.range_count, mirror_drop_range, loop, 0);
	if (mirror_state.mm != (__u64)task->mm)
		mirror_state.wanted_count = 0;
	mirror_state.range_count = mirror_state.page_count = mirror_state.indexed = 0;
	mirror_state.salt = MIRROR_FIRST_SALT;
	mirror_state.is_closed = false;
	mirror_state.is_under_way = true;
	mirror_state.task = (__u64)task;
	mirror_state.mm = (__u64)task->mm;
	mirror_state.start_time = task->start_time;
	mirror_state.switches = switches;
	mirror_state.pid_tgid = (__u64)task->tgid << 32 | (__u32)task->pid;
	mirror_state.uid_gid = (__u64)scheduled->cred->gid.val << 32 | scheduled->cred->uid.val;
}

/* Whether a copy would wait for the lock, whose holder may be stuck for good. */
static __always_inline bool memory_is_locked(const struct task_struct *task)
{
	struct mm_struct___locked *mm = (void *)task->mm;

	return bpf_core_field_exists(mm->mmap_lock.owner) &&
	       mm->mmap_lock.count.counter & (RWSEM_WRITER_LOCKED | RWSEM_HAS_WAITERS);
}

static __always_inline void mirror_release(void)
{
	/* Only an atomic operation whose result is used orders the stores before it. */
	__sync_val_compare_and_swap(&mirror_state.is_held, 1, 0);
}

static __always_inline int mirror_fill(struct mirror_loop *loop)
{
	struct task_struct *task = loop->task;
	bool goes_on = mirror_state.is_under_way && mirror_state.task == (__u64)task &&
		       mirror_state.start_time == task->start_time;
	__u64 switches = goes_on ? mirror_state.switches : task_switches(task);

	if (task_has_run(task, switches)) {
		mirror_state.is_under_way = false;
		return -ESTALE;
	}
	if (!goes_on)
		mirror_start_over(loop, switches);
	if (own_call.skips_memory)
		mirror_state.is_closed = true;
	else if (mirror_state.wanted_count && memory_is_locked(task))
		return -EDEADLK;
	else
		bpf_loop(mirror_state.wanted_count, mirror_copy_wanted, loop, 0);
	bpf_loop(MIRROR_MAX_SALTS * MIRROR_PAGES, mirror_index_next, loop, 0);
	mirror_state.wanted_count = 0;
	return 0;
}

/* As bpf_task_pt_regs(), which everywhere else gives the pointer that this has stored. */
static __always_inline struct pt_regs *real_task_regs(struct task_struct *task)
{
	struct pt_regs *regs;

	__asm__ volatile("r1 = %[task]\n\t"
			 "call %[helper]\n\t"
			 "r1 = %[mark]\n\t"
			 "%[regs] = r0"
			 : [regs] "=r"(regs)
			 : [task] "r"(task), [helper] "i"(BPF_FUNC_task_pt_regs),
			   [mark] "i"(MIRROR_REAL_CALL)
			 : "r0", "r1", "r2", "r3", "r4", "r5");
	return regs;
}

/* Takes the mirror, and copies what the last pass wanted. It may sleep. */
static __always_inline int mirror_begin_pass(struct task_struct *task)
{
	struct mirror_pointers *pointers = array_at(&mirror_pointers, 0);
	struct mirror_loop loop = {array_at(&mirror, 0), task};
	int result;

	if (!pointers || !loop.mirror || __sync_val_compare_and_swap(&mirror_state.is_held, 0, 1))
		return -EBUSY;
	pointers->task = task;
	pointers->regs = real_task_regs(task);
	result = mirror_fill(&loop);
	if (result)
		mirror_release();
	return result;
}

/* Returns 0 if the pass has seen the task as it is. */
static __always_inline int mirror_judge_pass(void)
{
	bool has_run = task_has_run(bpf_get_current_task_btf(), mirror_state.switches);

	if (!has_run && pass_is_void())
		return -EINPROGRESS;
	mirror_state.is_under_way = false;
	return has_run ? -ESTALE : 0;
}
