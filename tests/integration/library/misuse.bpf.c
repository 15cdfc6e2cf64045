/* Right and wrong uses of several maps, some through a subprogram. A test loads some of them. */
#include <linux/bpf.h>

#include <stackd/stackd.bpf.h>

STACKD_MAP(first);
STACKD_MAP(second);
STACKD_SLEEPABLE_MAP(sleepable);

static __noinline int get_id(void *ctx, void *map)
{
	return stackd_get_stackid(ctx, map, BPF_F_USER_STACK);
}

SEC("uprobe")
int uprobe_on_first(void *ctx)
{
	return get_id(ctx, &first) > 0;
}

SEC("raw_tp")
int raw_tp_on_second(void *ctx)
{
	return get_id(ctx, &second) > 0;
}

SEC("perf_event")
int sample_on_first(void *ctx)
{
	return get_id(ctx, &first) > 0;
}

SEC("uprobe.s")
int on_sleepable(void *ctx)
{
	return stackd_get_stackid(ctx, &sleepable, BPF_F_USER_STACK) > 0;
}

SEC("uprobe")
int large_stack(void *ctx)
{
	char text[300];

	bpf_get_current_comm(text, sizeof(text));
	return get_id(ctx, &first) > 0;
}

SEC("uprobe")
int bad_pointer(void *ctx)
{
	return *(volatile int *)(long)get_id(ctx, &first);
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
