#include "client/cli/record/selection.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <sys/param.h>

#define MIN_TASKS 65536
#define MAX_TASKS (1 << 22) /* the kernel's PID_MAX_LIMIT */

static const char *const followers[] = {"follow_exec", "follow_fork", "follow_free"};

uint32_t selection_max_tasks(void)
{
	CLEANUP(fclosep) FILE *file = fopen("/proc/sys/kernel/threads-max", "re");
	unsigned long limit = 0;
	char text[32];

	if (file && fgets(text, sizeof(text), file))
		limit = strtoul(text, NULL, 10);
	return MIN(MAX(limit, MIN_TASKS), MAX_TASKS);
}

void selection_prepare(struct bpf_object *object, const struct target *target)
{
	bool has_list = target->mode == SELECT_COMMAND || target->mode == SELECT_PID;

	for (size_t i = 0; i < ARRAY_SIZE(followers); i++)
		bpf_program__set_autoload(bpf_object__find_program_by_name(object, followers[i]),
					  has_list && !target_is_closed(target));
	if (has_list)
		bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "followed"),
					 selection_max_tasks());
}

static int identify(struct bpf_object *object)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);

	return bpf_prog_test_run_opts(
		bpf_program__fd(bpf_object__find_program_by_name(object, "selection_identify")),
		&run);
}

static int list_processes(struct bpf_object *object, const struct target *target)
{
	CLEANUP(pid_list_free) struct pid_list list = {0};
	int followed = bpf_object__find_map_fd_by_name(object, "followed");
	int r = target_list_processes(target, &list);

	for (size_t i = 0; r == 0 && i < list.count; i++)
		r = bpf_map_update_elem(followed, &(struct process_key){.tgid = list.pids[i]},
					&(uint8_t){1}, BPF_ANY);
	return r;
}

int selection_open(struct selection *selection, struct bpf_object *object,
		   const struct target *target)
{
	void *state = mmap(NULL, sizeof(*selection->state), PROT_READ | PROT_WRITE, MAP_SHARED,
			   bpf_object__find_map_fd_by_name(object, "selection"), 0);
	int cgroups = bpf_object__find_map_fd_by_name(object, "selected_cgroup"), r;

	if (state == MAP_FAILED)
		return -errno;
	selection->state = state;
	selection->state->cgroup_count = target->cgroup_count;
	r = identify(object);
	for (uint32_t i = 0; r == 0 && i < target->cgroup_count; i++)
		r = bpf_map_update_elem(cgroups, &i, &target->cgroups[i].fd, BPF_ANY);
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(followers); i++) {
		struct bpf_program *program =
			bpf_object__find_program_by_name(object, followers[i]);

		if (bpf_program__autoload(program))
			r = link_list_add(&selection->links, bpf_program__attach(program));
	}
	if (r < 0 || target->mode != SELECT_PID)
		return r;
	/* The second list has the children that were forked before their parents were in the map.
	 */
	selection->state->listed_ns = UINT64_MAX;
	return list_processes(object, target) ?: list_processes(object, target) ?: identify(object);
}

void selection_set(struct selection *selection, enum selection_mode mode, pid_t pid)
{
	if (mode != SELECT_NONE)
		selection->state->pid = pid;
	__atomic_store_n(&selection->state->mode, mode, __ATOMIC_SEQ_CST);
}

void selection_close(struct selection *selection)
{
	link_list_free(&selection->links);
	if (selection->state)
		munmap((void *)selection->state, sizeof(*selection->state));
}
