/* Counts the user stacks that reach a uprobe. */
#include <linux/bpf.h>
#include <stackd/stackd.bpf.h>

STACKD_MAP(stacks);

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 65536);
	__type(key, int); /* an id, or a negative errno */
	__type(value, __u64);
} counts SEC(".maps");

SEC("uprobe")
int count_stack(void *ctx)
{
	int id = stackd_get_stackid(ctx, &stacks, BPF_F_USER_STACK);
	__u64 zero = 0, *count;

	bpf_map_update_elem(&counts, &id, &zero, BPF_NOEXIST);
	count = bpf_map_lookup_elem(&counts, &id);
	if (count)
		__sync_fetch_and_add(count, 1);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
