/* Writes each thread's id and the id of its user stack. */
#include <linux/bpf.h>
#include <linux/errno.h>

#include <stackd/stackd.bpf.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct task_struct {
	int pid;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the kernel's name */
struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

#pragma clang attribute pop

STACKD_MAP(stacks);

SEC("iter.s/task")
int on_task(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	int ids[2];

	if (!task)
		return 0;
	ids[0] = task->pid;
	ids[1] = (int)stackd_get_task_stackid(ctx, &stacks, BPF_F_USER_STACK);
	if (ids[1] == -EINPROGRESS)
		return 1;
	bpf_seq_write(ctx->meta->seq, ids, sizeof(ids));
	return 0;
}

char LICENSE[] SEC("license") = "GPL";
