#include "client/cli/probe/probe.h"

#include "client/cli/arch/arch.h"
#include "client/cli/base/message.h"
#include "client/cli/probe/kernel_events.h"
#include "client/cli/probe/kernel_types.h"

#define ENOTSUPP 524 /* the kernel's own code, which leaks out of uprobes */

static int resolve_register_value(struct probe *probe)
{
	if (probe->value.which == PROBE_VALUE_NONE)
		return 0;
	if (probe->spec.on_return && probe->value.which != PROBE_VALUE_RETVAL)
		return fail(-EINVAL, "arguments are gone when a function returns; use --value "
				     "retval, or probe its entry");
	if (!probe->spec.on_return && probe->value.which == PROBE_VALUE_RETVAL)
		return fail(-EINVAL, "--value retval needs a uretprobe or a kretprobe");
	probe->value_at = probe->spec.on_return ? arch_return_value_offset()
						: arch_argument_offset(probe->value.which);
	if (probe->value_at < 0)
		return fail(-EINVAL, "arg%d is passed on the stack; choose an earlier argument",
			    probe->value.which);
	if (probe->spec.kind == PROBE_KPROBE && !probe->spec.offset && !probe->value.type)
		probe->value.type = kernel_function_type(probe->spec.name, probe->value.which);
	return 0;
}

/* The format has a line for each field. Arguments, or the result, follow __syscall_nr. */
static int find_syscall_field(struct probe *probe, int tracefs, int number)
{
	char format[4096];
	const char *field, *offset;

	if (tracepoint_read(tracefs, "syscalls", probe->spec.name, "format", format,
			    sizeof(format)) < 0)
		return fail_errno("can't read the format of %s: %m", probe->spec.name);
	field = strstr(format, "__syscall_nr");
	for (int i = 0; field && i <= number; i++)
		field = strstr(field + 1, "field:");
	/* Newer kernels add fields with copies of what the arguments point to. */
	offset =
		field && !after_prefix(field, "field:__data_loc") ? strstr(field, "offset:") : NULL;
	if (!offset)
		return fail(-EINVAL, "%s has no arg%d; arguments count from arg0", probe->spec.name,
			    number);
	probe->value_at = (int)strtol(offset + strlen("offset:"), NULL, 10);
	probe->value.type = probe->value.type ?: kernel_field_type(field + strlen("field:"));
	return 0;
}

static int resolve_tracepoint_value(struct probe *probe, int tracefs)
{
	bool is_exit = after_prefix(probe->spec.name, "sys_exit_");

	if (!streq(probe->spec.group, "syscalls"))
		return fail(-EINVAL, "among tracepoints, --value works only with those of the "
				     "group 'syscalls'");
	if (is_exit != (probe->value.which == PROBE_VALUE_RETVAL))
		return fail(-EINVAL, "use --value argN with sys_enter_NAME, and --value retval "
				     "with sys_exit_NAME");
	return find_syscall_field(probe, tracefs, is_exit ? 0 : probe->value.which);
}

static int resolve_tracepoint(struct probe *probe)
{
	const struct probe_spec *spec = &probe->spec;
	CLEANUP(closep) int tracefs = tracefs_open();
	int r;

	if (tracefs < 0)
		return fail(
			tracefs,
			"tracepoints need tracefs, which is not readable at /sys/kernel/tracing "
			"and can't be mounted (%s); run as root, or use a rawtracepoint",
			strerror(-tracefs));
	r = tracepoint_find(tracefs, spec->group, spec->name, &probe->tracepoint_id);
	if (r == -ENOENT || r == -ENOTDIR)
		return fail(r,
			    "the kernel has no tracepoint %s:%s; 'perf list tracepoint' shows them",
			    spec->group, spec->name);
	if (r < 0)
		return fail(r, "can't read %s:%s in tracefs: %s; run as root", spec->group,
			    spec->name, strerror(-r));
	return probe->value.which == PROBE_VALUE_NONE ? 0
						      : resolve_tracepoint_value(probe, tracefs);
}

int probe_resolve(struct probe *probe, const struct file_scope *scope)
{
	const char *problem;

	probe->value_at = -1;
	switch (probe->spec.kind) {
	case PROBE_UPROBE:
		return resolve_register_value(probe)
			       ?: locate_file(&probe->file, scope, probe->spec.file)
			       ?: sites_of_function(&probe->file, &probe->spec, probe->value, &probe->sites);
	case PROBE_USDT:
		probe->value_at = probe->value.which;
		return locate_file(&probe->file, scope, probe->spec.file)
			       ?: sites_of_usdt(&probe->file, &probe->spec, probe->value.which,
						&probe->sites);
	case PROBE_TRACEPOINT:
		return resolve_tracepoint(probe);
	case PROBE_KPROBE:
		problem = kprobes_problem();
		return problem ? fail(-EOPNOTSUPP, "%s", problem) : resolve_register_value(probe);
	default:
		if (probe->value.which != PROBE_VALUE_NONE)
			return fail(-EINVAL, "--value doesn't work with raw tracepoints; use "
					     "tracepoint:syscalls:NAME, a uprobe or a USDT");
		return 0;
	}
}

bool probe_has_usdt_value(const struct probe *probe)
{
	return probe->spec.kind == PROBE_USDT && probe->value_at >= 0;
}

/* Returns NULL with errno set, as libbpf does. */
static struct bpf_link *attach_one(const struct probe *probe, size_t site,
				   const struct bpf_program *program, struct site_options options)
{
	const struct probe_spec *spec = &probe->spec;
	LIBBPF_OPTS(bpf_kprobe_opts, kprobe, .offset = spec->offset, .retprobe = spec->on_return);

	if (spec->kind == PROBE_TRACEPOINT)
		return tracepoint_attach(program, probe->tracepoint_id);
	if (spec->kind == PROBE_RAW_TRACEPOINT)
		return bpf_program__attach_raw_tracepoint(program, spec->name);
	if (spec->kind == PROBE_KPROBE)
		return bpf_program__attach_kprobe_opts(program, spec->name, &kprobe);
	options.cookie = probe->sites.records[site]->value_type;
	return site_attach(program, &probe->file, probe->sites.records[site], options);
}

static int explain_attach_error(const struct probe *probe, int error)
{
	const struct probe_spec *spec = &probe->spec;

	if (error == EACCES || error == EPERM)
		return fail(-error, "the kernel does not permit this probe; run as root, and see "
				    "stackctl doctor");
	if (spec->kind == PROBE_KPROBE && error == ENOENT)
		return fail(-error, "the kernel has no function '%s'; /proc/kallsyms lists them",
			    spec->name);
	if (spec->kind == PROBE_KPROBE)
		return fail(-error,
			    "the kernel refuses a probe there in '%s' (%s); choose a function from "
			    "/sys/kernel/tracing/available_filter_functions",
			    spec->name, strerror(error));
	if (spec->kind == PROBE_RAW_TRACEPOINT && error == ENOENT)
		return fail(-error,
			    "the kernel has no raw tracepoint '%s'; /sys/kernel/tracing/"
			    "available_events has their names, after the colon",
			    spec->name);
	if (error == ENOTSUPP)
		return fail(-error, "the kernel can't probe the instruction there; choose another");
	return fail(-error, "can't attach the probe: %s; see --verbose and stackctl doctor",
		    strerror(error));
}

int probe_attach(struct probe *probe, const struct bpf_program *program,
		 const struct bpf_map *usdt_sites, pid_t pid)
{
	struct site_options options = {pid, probe->spec.on_return,
				       .usdt_sites =
					       probe_has_usdt_value(probe) ? usdt_sites : NULL};
	size_t count = probe->sites.count ?: 1, attached = 0;

	for (size_t i = 0; i < count; i++) {
		int r = link_list_add(&probe->links, attach_one(probe, i, program, options));

		if (r < 0 && r != -ENOTSUPP)
			return explain_attach_error(probe, -r);
		attached += r == 0;
	}
	if (!attached)
		return explain_attach_error(probe, ENOTSUPP);
	if (attached < count)
		say("the kernel can't probe the instruction at %zu of the %zu sites, so hits there "
		    "are missed",
		    count - attached, count);
	return 0;
}

void probe_free(struct probe *probe)
{
	link_list_free(&probe->links);
	parse_reply_free(&probe->sites);
	elf_file_close(&probe->file);
	probe_spec_free(&probe->spec);
}
