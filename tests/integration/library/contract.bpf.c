/* The probe that library_contract sets on itself. Linked with contract_second.bpf.c. */
#include <linux/bpf.h>
#include <linux/ptrace.h>

#include <stackd/stackd.bpf.h>
#include <bpf/bpf_tracing.h>

STACKD_MAP(first_stacks);
STACKD_MAP(unused_stacks);

int ids[1 << 16]; /* by the number of the path */

SEC("uprobe")
int on_path_end(struct pt_regs *ctx)
{
	__u16 number = PT_REGS_PARM1(ctx);

	ids[number] = stackd_emit(ctx, &first_stacks, BPF_F_USER_STACK, number);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
