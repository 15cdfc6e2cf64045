#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <stackd/stackd.bpf.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

STACKD_MAP(stacks);

SEC("perf_event")
int on_sample(void *ctx)
{
	stackd_get_stackid(ctx, &stacks, STACKD_F_MIXED);
	return 0;
}
