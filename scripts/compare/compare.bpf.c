/* Takes the stack of one process's first write() both ways. */
#include <linux/bpf.h>

#include <stackd/stackd.bpf.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_STACK_TRACE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, 127 * sizeof(__u64));
} helper_stacks SEC(".maps");

STACKD_MAP(stacks);

__u64 namespace_device, namespace_inode;
__u32 target_pid;
long helper_id, stackd_id;

SEC("tracepoint/syscalls/sys_enter_write")
int on_write(void *ctx)
{
	struct bpf_pidns_info ids;

	if (bpf_get_ns_current_pid_tgid(namespace_device, namespace_inode, &ids, sizeof(ids)) ||
	    ids.tgid != target_pid || stackd_id)
		return 0;
	helper_id = bpf_get_stackid(ctx, &helper_stacks, BPF_F_USER_STACK);
	stackd_id = stackd_get_stackid(ctx, &stacks, BPF_F_USER_STACK);
	return 0;
}
