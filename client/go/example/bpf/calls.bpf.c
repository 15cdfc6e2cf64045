/* Sends an event, with the user stack and the first argument, at each call of a function. */
#include <linux/bpf.h>
#include <linux/ptrace.h>

#include <stackd/stackd.bpf.h>

#include <bpf/bpf_tracing.h>

STACKD_MAP(stacks);

SEC("uprobe/function")
int on_call(struct pt_regs *ctx)
{
	stackd_emit(ctx, &stacks, BPF_F_USER_STACK, PT_REGS_PARM1(ctx));
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
