/* `stackctl trace`: a stack for each hit of a probe. */
#include "client/cli/bpf/trace.h"
#include "client/cli/commands/commands.h"
#include "client/cli/probe/probe.h"
#include "client/cli/record/record.h"
#include "stackctl_trace.skel.h"

static const char help[] =
	"Usage: stackctl trace PROBE [OPTION...] TARGET\n"
	"       stackctl trace PROBE [OPTION...] -- COMMAND [ARGUMENT...]\n"
	"\n"
	"Writes the stack at each hit of a probe.\n"
	"\n" TARGET_HELP "\n"
	"Probes, where PATH may also be a name such as libc or bash:\n"
	"  uprobe:PATH:FUNCTION[+OFFSET]  uprobe:PATH:ADDRESS  uretprobe:PATH:FUNCTION\n"
	"  usdt:PATH:[PROVIDER:]NAME      tracepoint:GROUP:NAME  rawtracepoint:NAME\n"
	"  kprobe:FUNCTION[+OFFSET]       kretprobe:FUNCTION\n"
	"\n"
	"Formats: text (the default) and json have each event. summary, folded, pprof,\n"
	"html and svg (flame graphs) add them up. speedscope has them in order.\n"
	"\n"
	"Example:\n"
	"  stackctl trace uprobe:libc:malloc --value arg0 -o malloc.folded -- ls -l\n";

struct trace {
	struct record_options options;
	bool kernel;
	const char *text; /* of the probe */
	struct probe probe;
	struct probe *others; /* in further files of that name, which other named processes have */
	size_t other_count;
	struct stackctl_trace_bpf *bpf;
};

static const struct option_spec option_specs[] = {
	{"kernel", 'k', NULL, "add the kernel's frames", option_flag,
	 offsetof(struct trace, kernel)},
	{"value", 0, "WHICH[:TYPE]", "weigh events by argN or retval, read as s8 to u64",
	 option_probe_value, offsetof(struct trace, probe.value)},
	{0},
};

static void trace_free(struct trace *trace)
{
	while (trace->other_count)
		probe_free(&trace->others[--trace->other_count]);
	free(trace->others);
	probe_free(&trace->probe);
	stackctl_trace_bpf__destroy(trace->bpf);
}

static struct bpf_program *program_for(const struct trace *trace)
{
	if (trace->probe.spec.kind == PROBE_TRACEPOINT)
		return trace->bpf->progs.on_tracepoint;
	if (trace->probe.spec.kind == PROBE_RAW_TRACEPOINT)
		return trace->bpf->progs.on_raw_tracepoint;
	if (probe_has_usdt_value(&trace->probe))
		return trace->bpf->progs.on_usdt;
	return trace->bpf->progs.on_probe;
}

static int attach_probe(struct trace *trace, struct probe *probe, pid_t pid)
{
	return probe_attach(probe, program_for(trace), trace->bpf->maps.usdt_sites, pid);
}

/* The named processes may have different files for one name, as in two containers. */
static struct probe *probe_for(struct trace *trace, pid_t pid)
{
	struct probe *probe = &trace->others[trace->other_count++];
	struct file_scope scope = {0};

	*probe = (struct probe){.value = trace->probe.value};
	if (proc_folder(pid, scope.proc) < 0)
		return &trace->probe;
	if (probe_spec_parse(trace->text, &probe->spec) < 0 || probe_resolve(probe, &scope) < 0)
		return NULL;
	for (struct probe *earlier = trace->others; earlier < probe; earlier++)
		if (elf_file_is_same(&earlier->file, &probe->file))
			return earlier;
	return elf_file_is_same(&trace->probe.file, &probe->file) ? &trace->probe : probe;
}

/* The kernel can confine a uprobe to one process, but not to its future children. */
static int attach(void *context, const struct target *target)
{
	struct trace *trace = context;
	const struct pid_list *named = &target->options->pids;
	int r = 0;

	if (!trace->probe.file.is_open || !named->count)
		return attach_probe(trace, &trace->probe, -1);
	trace->others = calloc(named->count, sizeof(*trace->others));
	if (!trace->others)
		return fail_memory();
	if (!target_is_closed(target) && strstr(last_component(trace->probe.file.path), ".so"))
		say("every process that maps %s pays for the probe, so that no descendant is "
		    "missed; "
		    "--no-children spares the others",
		    trace->probe.file.path);
	for (size_t i = 0; r == 0 && i < named->count; i++) {
		struct probe *probe = i ? probe_for(trace, named->pids[i]) : &trace->probe;

		if (!probe)
			return -ENOENT;
		if (target_is_closed(target) || !probe->links.count)
			r = attach_probe(trace, probe,
					 target_is_closed(target) ? named->pids[i] : -1);
	}
	return r;
}

static void convert(void *context, const struct total *total, int64_t *values)
{
	int64_t high = total->values[TRACE_HIGH_HALVES];

	(void)context;
	values[0] = (int64_t)total->samples;
	values[1] = (uint64_t)high > INT32_MAX ? INT64_MAX : high << 32;
	add_value(&values[1], total->values[TRACE_LOW_HALVES]);
}

static bool fires_outside_locks(const struct probe_spec *spec)
{
	return spec->kind == PROBE_UPROBE || spec->kind == PROBE_USDT ||
	       (spec->kind == PROBE_TRACEPOINT && streq(spec->group, "syscalls")) ||
	       (spec->kind != PROBE_KPROBE && after_prefix(spec->name, "sys_e"));
}

static struct bpf_object_skeleton *open_object(void *context, struct target *target)
{
	struct trace *trace = context;

	if (probe_resolve(&trace->probe, &target->files) < 0)
		return NULL;
	/* The command may be a wrapper, or load the probed file later. */
	if (target->mode == SELECT_COMMAND && trace->probe.file.is_open)
		needed_add(&target->files.needed, trace->probe.file.path);
	trace->bpf = stackctl_trace_bpf__open();
	if (!trace->bpf)
		return fail_to_open();
	trace->bpf->rodata->stack_flags = record_stack_flags(&trace->options, trace->kernel);
	trace->bpf->rodata->streams = trace->options.streams;
	trace->bpf->rodata->value_at = trace->probe.value_at;
	trace->bpf->rodata->value_type = trace->probe.value.type;
	bpf_program__set_autoload(program_for(trace), true);
	return trace->bpf->skeleton;
}

int trace_main(int argc, char **argv)
{
	CLEANUP(trace_free) struct trace trace = {.probe.value.which = PROBE_VALUE_NONE};
	const struct option_group own = {option_specs, &trace};
	const char *probe = record_options_parse(&trace.options, help, own, true, argc, argv);
	char activity[512];
	struct measure measure = {
		.title = probe, .columns = {{"events", UNIT_COUNT}}, .shows_zeroes = true};
	struct source source = {
		.activity = activity,
		.noun = "event",
		.if_empty = {"never hit the probe", "see what it runs with stackctl profile"},
		.measure = &measure,
		.context = &trace,
		.open = open_object,
		.attach = attach,
		.convert = convert,
	};

	if (!probe)
		return fail(EXIT_USAGE,
			    "no probe: give one such as uprobe:libc:malloc; see stackctl "
			    "trace --help");
	if (probe_spec_parse(probe, &trace.probe.spec) < 0 ||
	    record_options_finish(&trace.options, event_formats) < 0)
		return EXIT_USAGE;
	if (trace.probe.value.which != PROBE_VALUE_NONE) {
		measure.columns[1] = (struct column){"value", UNIT_COUNT};
		measure.main_column = 1;
	}
	trace.text = probe;
	source.streams = trace.options.streams;
	source.max_delay_ns =
		fires_outside_locks(&trace.probe.spec) ? BRAKE_IN_THREAD_NS : BRAKE_IN_KERNEL_NS;
	snprintf(activity, sizeof(activity), "tracing %s", probe);
	return record(&trace.options, &source);
}
