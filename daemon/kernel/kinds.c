#include "daemon/kernel/kinds.h"

#include <bpf/bpf.h>
#include <stdio.h>

#include "daemon/kernel/loader.h"

/* Attach types that are newer than the oldest headers that we build with. */
#define ATTACH_KPROBE_MULTI 42
#define ATTACH_UPROBE_MULTI 48
#define ATTACH_KPROBE_SESSION 56
#define ATTACH_UPROBE_SESSION 57

static const struct {
	uint32_t type;
	uint32_t attach_type;
	const char *name;
} kinds[] = {
	{BPF_PROG_TYPE_PERF_EVENT, 0, "perf_event"},
	{BPF_PROG_TYPE_KPROBE, 0, "kprobe"},
	{BPF_PROG_TYPE_KPROBE, ATTACH_KPROBE_MULTI, "kprobe_multi"},
	{BPF_PROG_TYPE_KPROBE, ATTACH_UPROBE_MULTI, "uprobe_multi"},
	{BPF_PROG_TYPE_KPROBE, ATTACH_KPROBE_SESSION, "kprobe_session"},
	{BPF_PROG_TYPE_KPROBE, ATTACH_UPROBE_SESSION, "uprobe_session"},
	{BPF_PROG_TYPE_TRACEPOINT, 0, "tracepoint"},
	{BPF_PROG_TYPE_RAW_TRACEPOINT, 0, "raw_tp"},
	{BPF_PROG_TYPE_TRACING, BPF_TRACE_RAW_TP, "tp_btf"},
	{BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY, "fentry"},
	{BPF_PROG_TYPE_TRACING, BPF_TRACE_FEXIT, "fexit"},
	{BPF_PROG_TYPE_TRACING, BPF_MODIFY_RETURN, "fmod_ret"},
	{BPF_PROG_TYPE_LSM, BPF_LSM_MAC, "lsm"},
};

static bool is_program(int fd)
{
	char path[32], target[32] = "";

	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return readlink(path, target, sizeof(target) - 1) > 0 &&
	       strcmp(target, "anon_inode:bpf-prog") == 0;
}

int kind_of_program(struct kernel *kernel, int fd, struct program_kind *out)
{
	static const char lsm_prefix[] = "bpf_lsm_";
	struct inspect_args args = {.fd = fd};
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &args, .ctx_size_in = sizeof(args));
	char *target = args.kind.target;
	int r;

	if (!is_program(fd))
		return -EBADF;
	r = bpf_prog_test_run_opts(bpf_program__fd(kernel->object->progs.inspect_program), &run);
	if (r < 0 || run.retval)
		return r < 0 ? r : -EIO;
	/* libbpf wants the hook's name, and adds the prefix again. */
	if (args.kind.type == BPF_PROG_TYPE_LSM && !strncmp(target, lsm_prefix, strlen(lsm_prefix)))
		memmove(target, target + strlen(lsm_prefix),
			strlen(target) - strlen(lsm_prefix) + 1);
	*out = args.kind;
	return 0;
}

bool kind_name(const struct program_kind *kind, char name[KIND_NAME_SIZE])
{
	bool by_btf = kind->type == BPF_PROG_TYPE_TRACING || kind->type == BPF_PROG_TYPE_LSM;
	const char *base = NULL;
	char variant[16] = "";

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (kinds[i].type != kind->type)
			continue;
		if (kinds[i].attach_type == kind->attach_type) {
			base = kinds[i].name;
			variant[0] = '\0';
			break;
		}
		/* The kernel lets a loader give these any attach type, and compares it all the
		 * same. */
		if (!by_btf && !base) {
			base = kinds[i].name;
			(void)snprintf(variant, sizeof(variant), "_%u", kind->attach_type);
		}
	}
	if (!base) {
		const char *type = libbpf_bpf_prog_type_str(kind->type);

		(void)snprintf(name, KIND_NAME_SIZE, "%s", type ? type : "unknown");
		return false;
	}
	(void)snprintf(name, KIND_NAME_SIZE, "%s%s%s%s%s", base, variant,
		       kind->sleepable ? "_sleepable" : "", *kind->target ? "_" : "", kind->target);
	return true;
}
