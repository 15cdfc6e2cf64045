/* A task's ids in a pid namespace, or 0 outside it. Follows pid_nr_ns() in kernel/pid.c. */
#pragma once

#include "bpf/abi/map_values.h"
#include "bpf/tracer/kernel/types.h"

/* Takes a scalar, since the verifier allows no variable offset on a BTF pointer. */
static __always_inline struct upid *pid_at_level(struct pid *pid, __u64 level)
{
	return (void *)pid + bpf_core_field_offset(struct pid, numbers) +
	       level * bpf_core_type_size(struct upid);
}

static __always_inline __u32 pid_number(struct pid *pid, const struct pid_space *space)
{
	struct upid *upid = pid_at_level(pid, space->level);

	return BPF_CORE_READ(upid, ns, ns.inum) == space->inode ? BPF_CORE_READ(upid, nr) : 0;
}

static __always_inline __u32 tid_in_namespace(struct task_struct *task,
					      const struct pid_space *space)
{
	if (!space->level)
		return task->pid;
	if (task->thread_pid->level < space->level)
		return 0;
	return pid_number(BPF_CORE_READ(task, thread_pid), space);
}

static __always_inline __u32 pid_in_namespace(struct task_struct *task,
					      const struct pid_space *space)
{
	return space->level ? tid_in_namespace(task->group_leader, space) : (__u32)task->tgid;
}
