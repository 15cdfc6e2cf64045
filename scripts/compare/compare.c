/* compare COMMAND...: shows the helper's stack beside stackd's at the command's first write(). */
#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <stackd/stackd.h>

#include "compare.skel.h"

#define HELPER_DEPTH 127

static pid_t start_stopped(char **argv)
{
	pid_t pid = fork();

	if (!pid) {
		raise(SIGSTOP);
		execvp(argv[0], argv);
		err(1, "%s", argv[0]);
	}
	if (pid < 0 || waitpid(pid, NULL, WUNTRACED) < 0)
		err(1, "starting %s", argv[0]);
	return pid;
}

static void print_frame(const struct stackd_frame *frame)
{
	const char *slash = frame->module ? strrchr(frame->module, '/') : NULL;
	const char *module = slash ? slash + 1 : "?";

	if (frame->function)
		printf("%#-16" PRIx64 "%s (%s)", frame->ip, frame->function, module);
	else
		printf("%#-16" PRIx64 "%s+%#" PRIx64, frame->ip, module, frame->address);
}

static void print_both(const uint64_t *helper, const struct stackd_stack *stack)
{
	size_t depth = 0;

	while (depth < HELPER_DEPTH && helper[depth])
		depth++;
	printf("\n%-24s%s\n", "bpf_get_stackid()", "stackd_get_stackid()");
	for (size_t i = 0; i < depth || i < stack->frame_count; i++) {
		if (i < depth)
			printf("%#-24" PRIx64, helper[i]);
		else
			printf("%24s", "");
		if (i < stack->frame_count)
			print_frame(stackd_stack_frame(stack, i));
		putchar('\n');
	}
	printf("frames: %-16zuframes: %zu, %s\n", depth, stack->frame_count,
	       stackd_end_name(stack->end));
}

int main(int argc, char **argv)
{
	uint64_t helper[HELPER_DEPTH] = {0};
	const struct stackd_stack *stack;
	struct compare_bpf *bpf;
	struct stat namespace;
	struct stackd *sd;
	uint32_t helper_id;
	pid_t child;

	if (argc < 2)
		errx(2, "usage: compare COMMAND [ARG...]");
	bpf = compare_bpf__open_and_load();
	if (!bpf || stat("/proc/self/ns/pid", &namespace) < 0)
		err(1, "loading the BPF program");
	sd = stackd_connect(NULL);
	if (!sd || stackd_bind(sd, bpf->obj) < 0)
		errx(1, "%s", stackd_last_error());
	if (compare_bpf__attach(bpf) < 0)
		err(1, "attaching the BPF program");

	child = start_stopped(argv + 1);
	bpf->bss->namespace_device = namespace.st_dev;
	bpf->bss->namespace_inode = namespace.st_ino;
	bpf->bss->target_pid = child;
	kill(child, SIGCONT);
	waitpid(child, NULL, 0);

	if (!bpf->bss->stackd_id)
		errx(1, "%s wrote nothing", argv[1]);
	stack = stackd_lookup(sd, bpf->bss->stackd_id, 60000);
	if (!stack)
		errx(1, "%s", stackd_last_error());
	helper_id = bpf->bss->helper_id;
	bpf_map_lookup_elem(bpf_map__fd(bpf->maps.helper_stacks), &helper_id, helper);
	print_both(helper, stack);

	int complete = stack->end == STACKD_END_COMPLETE;

	stackd_stack_put(stack);
	stackd_close(sd);
	compare_bpf__destroy(bpf);
	return !complete;
}
