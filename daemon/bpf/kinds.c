#include "daemon/bpf/kinds.h"

#include <bpf/bpf.h>

#include "daemon/bpf/loader.h"
#include "proto/attach_types.h"
#include "proto/bpf_objects.h"

#define NOT_TRACING                                                                             \
	"they trace no thread; call it from a perf_event, kprobe, uprobe, tracepoint, fentry, " \
	"fexit or LSM program"

static const struct known_kind {
	uint32_t type;
	uint32_t attach_type;
	const char *name;
	const char *refusal;
} kinds[] = {
	{BPF_PROG_TYPE_PERF_EVENT, 0, "perf_event", NULL},
	{BPF_PROG_TYPE_KPROBE, 0, "kprobe", NULL},
	{BPF_PROG_TYPE_KPROBE, BPF_TRACE_KPROBE_MULTI, "kprobe_multi", NULL},
	{BPF_PROG_TYPE_KPROBE, ATTACH_UPROBE_MULTI, "uprobe_multi", NULL},
	{BPF_PROG_TYPE_KPROBE, ATTACH_KPROBE_SESSION, "kprobe_session", NULL},
	{BPF_PROG_TYPE_KPROBE, ATTACH_UPROBE_SESSION, "uprobe_session", NULL},
	{BPF_PROG_TYPE_TRACEPOINT, 0, "tracepoint", NULL},
	{BPF_PROG_TYPE_RAW_TRACEPOINT, 0, "raw_tp", NULL},
	{BPF_PROG_TYPE_RAW_TRACEPOINT_WRITABLE, 0, "raw_tp_writable", NULL},
	{BPF_PROG_TYPE_TRACING, BPF_TRACE_RAW_TP, "tp_btf", NULL},
	{BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY, "fentry", NULL},
	{BPF_PROG_TYPE_TRACING, BPF_TRACE_FEXIT, "fexit", NULL},
	{BPF_PROG_TYPE_TRACING, BPF_MODIFY_RETURN, "fmod_ret", NULL},
	{BPF_PROG_TYPE_TRACING, ATTACH_FSESSION, "fsession", NULL},
	{BPF_PROG_TYPE_TRACING, ATTACH_FENTRY_MULTI, "fentry_multi", NULL},
	{BPF_PROG_TYPE_TRACING, ATTACH_FEXIT_MULTI, "fexit_multi", NULL},
	{BPF_PROG_TYPE_TRACING, ATTACH_FSESSION_MULTI, "fsession_multi", NULL},
	{BPF_PROG_TYPE_LSM, BPF_LSM_MAC, "lsm", NULL},
	{BPF_PROG_TYPE_TRACING, BPF_TRACE_ITER, "iter", NULL},
	{BPF_PROG_TYPE_LSM, BPF_LSM_CGROUP, "lsm_cgroup",
	 "it has no entry for a cgroup's hooks; use an lsm program, and test the cgroup in it"},
	{BPF_PROG_TYPE_EXT, 0, "freplace",
	 "the kernel takes no extension into a program array; call it from the program that "
	 "is extended"},
};

bool kind_is_iterator(const struct program_kind *kind)
{
	return kind->type == BPF_PROG_TYPE_TRACING && kind->attach_type == BPF_TRACE_ITER;
}

/* Whether the kernel finds the program's hook in its BTF. */
static bool attaches_by_btf(const struct program_kind *kind)
{
	return kind->type == BPF_PROG_TYPE_TRACING || kind->type == BPF_PROG_TYPE_LSM;
}

int kind_of_program(struct kernel *kernel, int fd, struct program_kind *out)
{
	struct inspect_args args = {.fd = fd};
	char *target = args.kind.target;
	const char *prefix;
	int r;

	if (is_other_than_bpf(fd, "prog"))
		return -EBADF;
	r = kernel_run(kernel->object->progs.inspect_program, &args, sizeof(args));
	if (r)
		return r < 0 ? r : -EIO;
	/* libbpf wants the hook's name, and adds the prefix again. */
	prefix = kind_is_iterator(&args.kind) ? "bpf_iter_" : "bpf_lsm_";
	if ((args.kind.type == BPF_PROG_TYPE_LSM || kind_is_iterator(&args.kind)) &&
	    starts_with(target, prefix))
		memmove(target, target + strlen(prefix), strlen(target) - strlen(prefix) + 1);
	/*
	 * The kernel verifies these against a placeholder function, which a loader must not name.
	 */
	if (attaches_to_many_functions(args.kind.type, args.kind.attach_type))
		*target = '\0';
	*out = args.kind;
	return 0;
}

/*
 * A program that doesn't attach by BTF may have any attach type, which the kernel still compares.
 * For an unknown attach type this returns the program type's first row.
 */
static const struct known_kind *find_kind(const struct program_kind *kind)
{
	const struct known_kind *plain = NULL;

	for (const struct known_kind *known = kinds; known < kinds + ARRAY_SIZE(kinds); known++) {
		if (known->type != kind->type)
			continue;
		if (known->attach_type == kind->attach_type)
			return known;
		if (!plain && !attaches_by_btf(kind))
			plain = known;
	}
	return plain;
}

static const char *name_unknown_kind(const struct program_kind *kind, char *name)
{
	const char *type = libbpf_bpf_prog_type_str(kind->type);

	if (type && !attaches_by_btf(kind)) {
		(void)snprintf(name, KIND_NAME_SIZE, "%s", type);
		return NOT_TRACING;
	}
	if (type)
		(void)snprintf(name, KIND_NAME_SIZE, "%s (attach type %u)", type,
			       kind->attach_type);
	else
		(void)snprintf(name, KIND_NAME_SIZE, "type %u", kind->type);
	return "this version does not know them; upgrade it, or use another kind of program";
}

const char *kind_name(const struct program_kind *kind, char name[KIND_NAME_SIZE])
{
	const struct known_kind *known = find_kind(kind);
	char variant[16] = "";

	if (!known)
		return name_unknown_kind(kind, name);
	(void)snprintf(name, KIND_NAME_SIZE, "%s", known->name);
	if (known->refusal)
		return known->refusal;
	if (kind_is_iterator(kind) && (!kind->sleepable || strcmp(kind->target, "task") != 0))
		return "they run in the thread that reads the iterator, and only a sleepable task "
		       "iterator can read another; use iter.s/task, or stackd_threads()";
	/*
	 * Newer kernels assume that a tail call reads more of the context than any tracepoint has.
	 */
	if (kind->tracepoint_bytes == UINT32_MAX)
		return "this kernel attaches none that makes a tail call; take the stack in a "
		       "raw_tp "
		       "program at the same tracepoint";
	if (attaches_by_btf(kind) && !kind->hooks_kernel) {
		(void)snprintf(name, KIND_NAME_SIZE, "%s-on-BPF", known->name);
		return "it has entries only for the kernel's own functions; attach to the one that "
		       "runs the BPF program";
	}
	if (known->attach_type != kind->attach_type)
		(void)snprintf(variant, sizeof(variant), "_%u", kind->attach_type);
	(void)snprintf(name, KIND_NAME_SIZE, "%s%s%s%s%s", known->name, variant,
		       kind->sleepable ? "_sleepable" : "", *kind->target ? "_" : "", kind->target);
	return NULL;
}
