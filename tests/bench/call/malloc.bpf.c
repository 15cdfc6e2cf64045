#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <stackd/stackd.bpf.h>

#include "totals.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

STACKD_MAP(stacks);

/* The probe is attached to one process, which has one thread. */
struct malloc_totals totals;

SEC("uprobe")
int on_malloc(void *ctx)
{
	__u64 first, before, after, id;

	bpf_ktime_get_ns(); /* the first reading is slower than the rest */
	first = bpf_ktime_get_ns();
	before = bpf_ktime_get_ns();
	id = stackd_get_stackid(ctx, &stacks, BPF_F_USER_STACK);
	after = bpf_ktime_get_ns();

	barrier_var(id);
	if (id >= MALLOC_MAX_STACKS) {
		totals.failures++;
		return 0;
	}
	totals.calls[id]++;
	totals.clock_ns += before - first;
	totals.call_ns += after - before;
	return 0;
}
