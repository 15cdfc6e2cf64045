#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <stackd/stackd.bpf.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

STACKD_MAP(stacks);

__u64 next_value;

SEC("uprobe")
int on_call(void *ctx)
{
	stackd_emit(ctx, &stacks, BPF_F_USER_STACK, next_value);
	return 0;
}
