/* A second source file of the same object, with its own copy of all that the header defines. */
#include <linux/bpf.h>

#include <stackd/stackd.bpf.h>

STACKD_MAP(second_stacks);

int second_id;

SEC("uprobe")
int on_path_take(void *ctx)
{
	second_id = stackd_get_stackid(ctx, &second_stacks, BPF_F_USER_STACK);
	return 0;
}
