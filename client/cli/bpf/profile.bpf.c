/* `stackctl profile`: counts the ticks of a CPU clock by stack. */
#include "client/cli/bpf/totals.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

STACKD_MAP(stacks);

const volatile __u64 stack_flags;

SEC("perf_event")
int on_tick(void *ctx)
{
	struct total_key key;
	struct total *total;
	long id;

	/* Thread 0 is an idle CPU. */
	if (!(__u32)bpf_get_current_pid_tgid() || !selection_has_current())
		return 0;
	id = stackd_get_stackid(ctx, &stacks, stack_flags);
	if (id == NO_STACK)
		return 0;
	total_key_of_current(&key, id);
	total = total_for_sample(&key);
	if (total)
		total_add(total, 0, 1);
	return 0;
}
