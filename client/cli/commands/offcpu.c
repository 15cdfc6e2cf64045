/* `stackctl offcpu`: where threads wait, and for how long. */
#include "client/cli/bpf/offcpu.h"
#include "client/cli/commands/commands.h"
#include "client/cli/record/map_reader.h"
#include "client/cli/record/record.h"
#include "client/cli/record/selection.h"
#include "stackctl_offcpu.skel.h"

#define CERTAIN 0x1p32
#define MIN_PROBABILITY 1e-6

static const char help[] =
	"Usage: stackctl offcpu [OPTION...] TARGET\n"
	"       stackctl offcpu [OPTION...] -- COMMAND [ARGUMENT...]\n"
	"\n"
	"Adds up the time that threads are blocked, by stack.\n"
	"\n" TARGET_HELP "\n" TOTAL_FORMATS_HELP "\n"
	"Example:\n"
	"  stackctl offcpu --min-duration 1ms --pid 4242 --duration 30 -o waits.html\n";

static const struct measure measure = {
	.title = "Off-CPU time",
	.columns = {[OFFCPU_WAITS] = {"waits", UNIT_COUNT},
		    [OFFCPU_NANOSECONDS] = {"off_cpu", UNIT_NANOSECONDS}},
	.main_column = OFFCPU_NANOSECONDS,
	.hides_tracing = true,
};

struct offcpu {
	struct record_options options;
	uint64_t min_ns;
	double probability;
	bool preempted;
	bool no_kernel;
	struct stackctl_offcpu_bpf *bpf;
};

static const char *option_probability(const char *text, void *field)
{
	char *end;
	double probability = strtod(text, &end);

	*(double *)field = probability;
	return !*end && probability >= MIN_PROBABILITY && probability <= 1
		       ? NULL
		       : "a number from 0.000001 to 1";
}

static const struct option_spec option_specs[] = {
	{"min-duration", 'm', "TIME", "leave out shorter waits, such as under 100us",
	 option_duration, offsetof(struct offcpu, min_ns)},
	{"probability", 0, "P", "take each wait with this probability, and scale up (default: 1)",
	 option_probability, offsetof(struct offcpu, probability)},
	{"preempted", 0, NULL, "also count threads that were only pushed off their CPU",
	 option_flag, offsetof(struct offcpu, preempted)},
	{"no-kernel", 0, NULL, "leave out the kernel's frames", option_flag,
	 offsetof(struct offcpu, no_kernel)},
	{0},
};

static int attach(void *context, const struct target *target)
{
	struct offcpu *offcpu = context;

	(void)target;
	offcpu->bpf->links.on_switch =
		bpf_program__attach_raw_tracepoint(offcpu->bpf->progs.on_switch, "sched_switch");
	return offcpu->bpf->links.on_switch ? 0 : fail_errno("can't attach to sched_switch: %m");
}

static int64_t scale_up(const struct offcpu *offcpu, uint64_t value)
{
	return (int64_t)((double)value / offcpu->probability + 0.5);
}

static void convert(void *context, const struct total *total, int64_t *values)
{
	values[OFFCPU_WAITS] = scale_up(context, total->samples);
	values[OFFCPU_NANOSECONDS] = scale_up(context, total->values[OFFCPU_NANOSECONDS]);
}

/* Users look for threads that hang, so a wait that has not ended counts up to the end. */
static void visit_wait(void *context, const void *value, const void *thread)
{
	struct totals *totals = context;
	const struct sink *sink = totals->sink;
	const struct offcpu *offcpu = sink->context;
	const struct wait *wait = value;
	uint64_t end = sink->started_ns + sink->duration_ns;
	struct total total = {0};

	(void)thread;
	if (wait->since_ns + offcpu->min_ns <= end) {
		total.samples = 1;
		total.values[OFFCPU_NANOSECONDS] = (int64_t)(end - wait->since_ns);
	}
	totals_add_unfinished(totals, &wait->key, &total);
}

static int list_waits(void *context, struct totals *totals)
{
	const struct offcpu *offcpu = context;
	const struct map_reader reader = {sizeof(uint32_t), sizeof(struct wait),
					  .visit = visit_wait, totals};

	return map_read(bpf_map__fd(offcpu->bpf->maps.waits), &reader);
}

static struct bpf_object_skeleton *open_object(void *context, struct target *target)
{
	struct offcpu *offcpu = context;

	(void)target;
	offcpu->bpf = stackctl_offcpu_bpf__open();
	if (!offcpu->bpf)
		return fail_to_open();
	offcpu->bpf->rodata->stack_flags = record_stack_flags(&offcpu->options, !offcpu->no_kernel);
	offcpu->bpf->rodata->min_ns = offcpu->min_ns;
	offcpu->bpf->rodata->chance = (uint64_t)(offcpu->probability * CERTAIN);
	offcpu->bpf->rodata->with_preempted = offcpu->preempted;
	bpf_map__set_max_entries(offcpu->bpf->maps.waits, selection_max_tasks());
	return offcpu->bpf->skeleton;
}

int offcpu_main(int argc, char **argv)
{
	struct offcpu offcpu = {.probability = 1};
	const struct option_group own = {option_specs, &offcpu};
	const struct source source = {
		.activity = "timing waits",
		.noun = "wait",
		.if_empty = {"had no wait that was counted",
			     "see what it runs with stackctl profile"},
		.measure = &measure,
		.context = &offcpu,
		.open = open_object,
		.attach = attach,
		.max_delay_ns = BRAKE_IN_KERNEL_NS,
		.convert = convert,
		.totals.list_unfinished = list_waits,
	};
	int status;

	record_options_parse(&offcpu.options, help, own, false, argc, argv);
	if (record_options_finish(&offcpu.options, total_formats) < 0)
		return EXIT_USAGE;
	status = record(&offcpu.options, &source);
	stackctl_offcpu_bpf__destroy(offcpu.bpf);
	return status;
}
