#include "client/cli/heap/heap.h"

#include <bpf/bpf.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "client/alloc/probes.h"
#include "client/cli/base/message.h"
#include "client/cli/files/mappings.h"
#include "client/cli/files/search.h"
#include "client/cli/record/preload.h"
#include "client/cli/record/hold.h"
#include "proto/attach_types.h"

#define COST "every call of the allocator traps into the kernel, for a few microseconds each"
#define WAY_OUT "to sample instead, start with LD_PRELOAD=" SAMPLER_LIBRARY

static bool any_has_probes(const struct needed *needed)
{
	for (size_t i = 0; i < needed->count; i++) {
		CLEANUP(elf_file_close) struct elf_file file = {0};

		if (elf_file_open(&file, -1, needed->paths[i]) == 0 && has_heap_probes(&file))
			return true;
	}
	return false;
}

/* The sampler is built for glibc, and a sanitizer insists on being the first library. */
static bool excludes_sampler(const char *path)
{
	return after_prefix(last_component(path), "ld-musl-") || name_means_file("asan", path) ||
	       name_means_file("tsan", path) || name_means_file("lsan", path);
}

/* Opens the command's allocator, if it is one that a preloaded library can't stand in front of. */
static bool open_unreachable_allocator(struct heap *heap, const struct needed *needed)
{
	bool is_program = true; /* the first ELF file, which may come after a script */

	for (size_t i = 0; i < needed->count; i++) {
		if (elf_file_open(&heap->allocator, -1, needed->paths[i]) < 0)
			continue;
		if ((is_program || excludes_sampler(needed->paths[i])) &&
		    defines_malloc(&heap->allocator)) {
			heap->allocator_is_program = is_program;
			return true;
		}
		elf_file_close(&heap->allocator);
		is_program = false;
	}
	return false;
}

static int prepare_command(struct heap *heap, struct target *target)
{
	struct needed *needed = &target->files.needed;
	bool stands_alone = needed->count == 1;

	preload_add_inherited(needed);
	heap->has_own_probes = any_has_probes(needed);
	if (heap->has_own_probes || open_unreachable_allocator(heap, needed))
		return 0;
	if (stands_alone)
		say("%s loads no library and has no symbol for malloc, so only its children's "
		    "allocations can be seen",
		    target->child.path);
	heap->preloads = !stands_alone;
	return preload_library(&target->child, SAMPLER_LIBRARY, &target->files.needed);
}

int heap_prepare(struct heap *heap, struct bpf_object *object, struct target *target)
{
	bool shares_links = sites_can_share_links();
	struct bpf_program *each;

	/* All or none, since programs that call one map of stacks must be of one kind. */
	bpf_object__for_each_program(each, object)
		if (shares_links && bpf_program__type(each) == BPF_PROG_TYPE_KPROBE)
			bpf_program__set_expected_attach_type(each, ATTACH_UPROBE_MULTI);
	if (target->mode != SELECT_COMMAND)
		return 0;
	hold_prepare_listener(object);
	return prepare_command(heap, target);
}

/* Returns whether the process has uprobes now. */
static bool trap(struct heap *heap, pid_t pid, const char *proc)
{
	/* Trapping every malloc() of a machine could bring it down. */
	if (heap->target->mode == SELECT_ALL)
		return false;
	/* A process that is starting may have mapped the sampler and then libc since its scan. */
	if (!heap_uprobes_sees_allocator(&heap->uprobes, proc) ||
	    heap_probes_scan(&heap->probes, proc))
		return false;
	return heap_uprobes_set_in_process(&heap->uprobes, pid, proc) > 0;
}

static int attach_to_command(struct heap *heap)
{
	const struct needed *needed = &heap->target->files.needed;
	int r = 0;

	if (heap->allocator.is_open) {
		heap->said_cost = true;
		say("the sampler can't stand in front of the malloc in %s, so " COST,
		    heap->allocator.path);
		/* Forked workers count too, unless other programs would have to pay for that. */
		return heap_uprobes_set(&heap->uprobes, &heap->allocator,
					heap->allocator_is_program ? -1 : heap->target->pid);
	}
	for (size_t i = 0; r == 0 && i < needed->count; i++) {
		CLEANUP(elf_file_close) struct elf_file file = {0};

		if (elf_file_open(&file, -1, needed->paths[i]) == 0 && has_heap_probes(&file))
			r = heap_probes_attach(&heap->probes, &file);
	}
	return r;
}

static int attach_to_process(struct heap *heap)
{
	const struct target *target = heap->target;
	CLEANUP(mappings_close) struct mappings mappings;
	int r = mappings_open(&mappings, target->files.proc);

	if (r < 0)
		return mappings_explain(&mappings, r);
	if (heap_probes_scan(&heap->probes, target->files.proc))
		return 0;
	r = heap_uprobes_set_in_process(&heap->uprobes, target->pid, target->files.proc);
	heap->said_cost = r > 0;
	if (r > 0)
		say("process %d has no otel_memory probes, so with uprobes " COST "; " WAY_OUT,
		    target->pid);
	else if (r == 0)
		say("process %d has neither otel_memory probes nor a symbol for malloc, so nothing "
		    "is seen unless it loads a library with probes",
		    target->pid);
	return r < 0 ? r : 0;
}

static void attach_to_members(struct heap *heap, const struct pid_list *members)
{
	int trapped = 0, left_out = 0;

	for (size_t i = 0; i < members->count; i++) {
		char proc[PROC_FOLDER_SIZE];
		pid_t pid = members->pids[i];

		if (proc_folder(pid, proc) < 0 || !proc_has_program(proc) ||
		    heap_probes_scan(&heap->probes, proc))
			continue;
		if (trap(heap, pid, proc))
			trapped++;
		else
			left_out++;
	}
	heap->said_cost = trapped;
	if (trapped)
		say("%d of the processes have no otel_memory probes, so with uprobes " COST
		    "; " WAY_OUT,
		    trapped);
	if (heap->target->mode == SELECT_ALL)
		say("%d without probes are left out, and so is any that starts later without them; "
		    "--pid and --cgroup take any process",
		    left_out);
	else if (left_out)
		say("%d of the processes have neither probes nor uprobes, and are left out",
		    left_out);
}

/* Lists the processes in `changed`, since they may load more code before the recording starts. */
static int attach_to_target(struct heap *heap)
{
	const struct target *target = heap->target;
	int r;

	if (target->mode == SELECT_COMMAND)
		return attach_to_command(heap);
	r = target_list_processes(target, &heap->changed);
	if (r < 0)
		return r;
	if (target->mode == SELECT_PID && heap->changed.count <= 1)
		return attach_to_process(heap);
	attach_to_members(heap, &heap->changed);
	return 0;
}

static int on_code_loaded(void *context, void *record, size_t size)
{
	struct pid_list *changed = context;
	pid_t pid = *(pid_t *)record;

	(void)size;
	if (!pid || (changed->count && changed->pids[changed->count - 1] == pid))
		return 0;
	return pid_list_add(changed, pid);
}

static const struct bpf_program *program(const struct bpf_object *object, const char *name)
{
	return bpf_object__find_program_by_name(object, name);
}

static int attach_hook(struct heap *heap, const struct bpf_object *object, const char *name)
{
	return link_list_add(&heap->links, bpf_program__attach(program(object, name)));
}

/* The socket shares the ring's descriptor, which is all that a recording watches. */
static int listen_to_holder(struct heap *heap, const struct bpf_object *object)
{
	int fd = hold_listen(object, SAMPLER_LIBRARY);

	if (fd < 0)
		return fd;
	heap->held = fd;
	return epoll_ctl(ring_buffer__epoll_fd(heap->loads), EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){.events = EPOLLIN}) < 0
		       ? -errno
		       : 0;
}

int heap_attach(struct heap *heap, const struct bpf_object *object, const struct target *target,
		bool live)
{
	int r;

	heap->target = target;
	heap->probes.on_alloc = program(object, "on_alloc_probe");
	heap->probes.on_free = live ? program(object, "on_free_probe") : NULL;
	heap->probes.on_resize = program(object, "on_resize_probe");
	if (target->mode == SELECT_COMMAND)
		heap->probes.on_start = program(object, "on_sampler_start");
	heap->probes.usdt_sites = bpf_object__find_map_by_name(object, "usdt_sites");
	heap->probes.pid = target_is_closed(target) && target->pidfd_count == 1 ? target->pid : -1;
	heap->uprobes.on_call = program(object, "on_call");
	heap->uprobes.on_return = program(object, "on_return");
	heap->uprobes.on_free = live ? program(object, "on_free_call") : NULL;

	heap->loads = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "loads"),
				       on_code_loaded, &heap->changed, NULL);
	if (!heap->loads)
		return fail_errno("can't open a BPF ring buffer: %m");
	if (attach_hook(heap, object, "on_mappings_unlocked") < 0)
		say("libraries that are loaded later will be missed: the tracepoint "
		    "mmap_lock_released can't be used (%m)");
	if (attach_hook(heap, object, "on_exec") < 0)
		return fail_errno("can't attach to sched_process_exec: %m");
	if (live && attach_hook(heap, object, "on_thread_exit") < 0)
		return fail_errno("can't attach to sched_process_exit: %m");
	heap->sweep = live ? program(object, "sweep_orphans") : NULL;
	r = target->mode == SELECT_COMMAND ? listen_to_holder(heap, object) : 0;
	if (r < 0)
		return fail(r, "can't follow the command's processes: %s", strerror(-r));
	r = attach_to_target(heap);
	heap->probes.announces = true;
	return r;
}

static void look_at(struct heap *heap, pid_t pid)
{
	char proc[PROC_FOLDER_SIZE];

	if (pid == getpid() || proc_folder(pid, proc) < 0)
		return;
	if (heap_probes_scan(&heap->probes, proc)) {
		if (heap_uprobes_remove(&heap->uprobes, pid))
			say("process %d has probes now, which take the place of the uprobes", pid);
		return;
	}
	/* The command may map libc before the library with its probes. */
	if (heap->has_own_probes && pid == heap->target->pid)
		return;
	if (trap(heap, pid, proc) && !TAKE(heap->said_cost, true))
		say("process %d has no otel_memory probes, so there and in any other such "
		    "process " COST,
		    pid);
}

void heap_follow_loads(struct heap *heap)
{
	pid_t held;
	LIBBPF_OPTS(bpf_test_run_opts, run);

	if (heap->held && recv(heap->held, &held, sizeof(held), MSG_DONTWAIT) > 0) {
		look_at(heap, held);
		send(heap->held, &held, sizeof(held), MSG_DONTWAIT | MSG_NOSIGNAL);
	}
	ring_buffer__consume(heap->loads);
	if (heap->sweep)
		bpf_prog_test_run_opts(bpf_program__fd(heap->sweep), &run);
	for (size_t i = 0; i < heap->changed.count; i++)
		look_at(heap, heap->changed.pids[i]);
	pid_list_free(&heap->changed);
}

void heap_free(struct heap *heap)
{
	link_list_free(&heap->links);
	if (heap->held)
		close(heap->held);
	ring_buffer__free(heap->loads);
	heap_uprobes_free(&heap->uprobes);
	heap_probes_free(&heap->probes);
	elf_file_close(&heap->allocator);
	pid_list_free(&heap->changed);
}
