/* The lock of a process's mappings. */
#pragma once

/* As in kernel/locking/rwsem.c. */
#define RWSEM_WRITER_LOCKED 1
#define RWSEM_HAS_WAITERS 2
#define RWSEM_OWNER_FLAGS 7ULL

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rw_semaphore___owned {
	struct {
		long counter;
	} count, owner; /* not with PREEMPT_RT */
};

struct mm_struct___locked {
	struct rw_semaphore___owned mmap_lock;
};

#pragma clang attribute pop
