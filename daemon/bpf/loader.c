#include "daemon/bpf/loader.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/base/log.h"
#include "daemon/bpf/entries.h"
#include "daemon/bpf/kernel_types.h"
#include "daemon/bpf/redirect.h"
#include "diagnosis/load_failure.h"
#include "proto/bpf_objects.h"

/* Whoever handles a failure logs it. libbpf's own messages are for --log-level debug. */
static int forward_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
	CLEANUP(freep) char *text = NULL;
	char *rest;

	if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0) {
		text = NULL;
		return 0;
	}
	load_failure_add_warning(text);
	/* A verifier log can have a million lines, of which the last say what is wrong. */
	rest = strlen(text) > 8 * KIB ? text + strlen(text) - 8 * KIB : text;
	for (const char *line; (line = strsep(&rest, "\n"));) {
		if (*line)
			log_debug("%s", line);
	}
	return 0;
}

bool loader_map_is_shared(const struct tracer_bpf *object, const struct bpf_map *map)
{
	return !bpf_map__is_internal(map) && bpf_map__autocreate(map) &&
	       map != object->maps.no_programs;
}

static int share_maps(struct tracer_bpf *object, const struct tracer_bpf *first)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, object->obj) {
		int r;

		if (!loader_map_is_shared(object, map))
			continue;
		r = bpf_map__reuse_fd(
			map, bpf_object__find_map_fd_by_name(first->obj, bpf_map__name(map)));
		if (r < 0)
			return r;
	}
	return 0;
}

/* A runtime's functions and maps begin with its name. */
static bool is_left_out(const char *name, uint32_t runtimes)
{
#define LIST_PREFIX(runtime, ...) #runtime "_",
	static const char *const prefixes[] = {NULL, RUNTIMES(LIST_PREFIX)};

#define IF_INTERPRETER(runtime, kind, traits) \
	| ((traits) & RUNTIME_INTERPRETER ? 1U << RUNTIME_NUMBER_##runtime : 0)
	if (starts_with(name, "interpreter_"))
		return !(runtimes & (0 RUNTIMES(IF_INTERPRETER)));
	for (size_t number = 1; number < ARRAY_SIZE(prefixes); number++) {
		if (starts_with(name, prefixes[number]))
			return !(runtimes & 1U << number);
	}
	return false;
}

/*
 * Linux 6.1 verifies a global function even if nothing can call it, but not a static one. See
 * do_check_subprogs() in kernel/bpf/verifier.c.
 */
static void leave_out_runtimes(struct tracer_bpf *object, uint32_t runtimes)
{
	const struct btf *btf = bpf_object__btf(object->obj);
	struct bpf_map *map;

	object->rodata->runtimes_on = runtimes;
	for (uint32_t id = 1; id < btf__type_cnt(btf); id++) {
		struct btf_type *type = (struct btf_type *)btf__type_by_id(btf, id);

		if (btf_is_func(type) &&
		    is_left_out(btf__name_by_offset(btf, type->name_off), runtimes))
			type->info = (uint32_t)BTF_KIND_FUNC << 24 | BTF_FUNC_STATIC;
	}
	bpf_object__for_each_map(map, object->obj) {
		if (is_left_out(bpf_map__name(map), runtimes))
			bpf_map__set_autocreate(map, false);
	}
}

/* Newer kernels let the file be mapped, which saves a system call and a copy for each page. */
static struct btf *read_btf(const char *path)
{
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	void *data = MAP_FAILED;
	struct stat status;
	struct btf *btf;

	if (fd >= 0 && fstat(fd, &status) == 0)
		data = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (data == MAP_FAILED)
		return btf__parse_raw(path);
	btf = btf__new(data, status.st_size);
	munmap(data, status.st_size);
	return btf;
}

int loader_prepare(const char *kernel_btf)
{
	CLEANUP(tracer_bpf__destroyp) struct tracer_bpf *object = NULL;
	CLEANUP(btf__freep) struct btf *types = NULL;

	libbpf_set_print(forward_libbpf);
	if (redirect_register() < 0)
		return -errno;
	object = tracer_bpf__open();
	types = object ? read_btf(kernel_btf) : NULL;
	return types ? kernel_types_extract(types, bpf_object__btf(object->obj)) : -errno;
}

int loader_open(const struct kernel *kernel, struct tracer_bpf **out)
{
	char types[32];
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = types);
	CLEANUP(tracer_bpf__destroyp) struct tracer_bpf *object = NULL;
	struct bpf_program *program;
	int r;

	load_failure_reset();
	(void)snprintf(types, sizeof(types), "/proc/self/fd/%d", kernel->types_fd);
	object = tracer_bpf__open_opts(&options);
	if (!object)
		return -errno;
	bpf_object__for_each_program(program, object->obj)
		bpf_program__set_autoload(program, false);
	/* Each load of the entry for task iterators has its own. */
	bpf_map__set_autocreate(object->maps.mirror, false);
	bpf_map__set_autocreate(object->maps.mirror_pointers, false);
	bpf_map__set_autocreate(object->maps.sample_entry, false);
	object->rodata->kernel_page_size = getpagesize();
	object->rodata->trace_walks = kernel->features.trace_walks;
	leave_out_runtimes(object, kernel->features.runtimes);
	r = kernel->object ? share_maps(object, kernel->object) : 0;
	if (r < 0)
		return r;
	*out = TAKE_PTR(object);
	return 0;
}

static int load_entry(struct tracer_bpf *object, const struct program_kind *kind)
{
	struct bpf_program *entry = object->progs.native_tracer_entry;
	int r;

	bpf_program__set_autoload(entry, true);
	bpf_program__set_type(entry, kind->type);
	bpf_program__set_expected_attach_type(entry, kind->attach_type);
	bpf_program__set_flags(entry, kind->sleepable ? BPF_F_SLEEPABLE : 0);
	object->rodata->stack_starts_in_program = program_starts_stack(kind->type);
	object->rodata->takes_samples = kind->type == BPF_PROG_TYPE_PERF_EVENT;
	object->rodata->interrupts_uprobes = kind->type != BPF_PROG_TYPE_KPROBE;
	r = *kind->target ? bpf_program__set_attach_target(entry, 0, kind->target) : 0;
	return r ?: tracer_bpf__load(object);
}

int entry_load(const struct kernel *kernel, const struct program_kind *kind)
{
	CLEANUP(tracer_bpf__destroyp) struct tracer_bpf *object = NULL;
	const struct bpf_program *entry;
	int r = loader_open(kernel, &object);

	if (r == 0)
		r = kind_is_iterator(kind) ? redirect_load(object) : load_entry(object, kind);
	if (r < 0)
		return r;
	entry = kind_is_iterator(kind) ? object->progs.native_task_entry
				       : object->progs.native_tracer_entry;
	r = fcntl(bpf_program__fd(entry), F_DUPFD_CLOEXEC, 0);
	return r < 0 ? -errno : r;
}
