/* Programs of several kinds on the object's only STACKD_MAP. A test loads some of them. */
#include <linux/bpf.h>

#include <stackd/stackd.bpf.h>

STACKD_MAP(stacks);

#define PROGRAM(name, section)                                                 \
	SEC(section)                                                           \
	int name(void *ctx)                                                    \
	{                                                                      \
		return stackd_get_stackid(ctx, &stacks, BPF_F_USER_STACK) > 0; \
	}

PROGRAM(on_uprobe, "uprobe")
PROGRAM(on_uretprobe, "uretprobe")
PROGRAM(on_sample, "perf_event")
PROGRAM(on_sleepable, "uprobe.s")
PROGRAM(on_enter, "tp_btf/sys_enter")
PROGRAM(on_exit, "tp_btf/sys_exit")

SEC("raw_tp")
int no_stack(void *ctx)
{
	return !ctx;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
