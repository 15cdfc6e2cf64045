/* `stackctl profile`: where CPU time goes, by sampling. */
#include "client/cli/bpf/profile.h"
#include "client/cli/commands/commands.h"
#include "client/cli/probe/clock.h"
#include "client/cli/record/record.h"
#include "stackctl_profile.skel.h"

#define DEFAULT_FREQUENCY 99 /* avoids lockstep with timers of 100 Hz */

static const char help[] = "Usage: stackctl profile [OPTION...] TARGET\n"
			   "       stackctl profile [OPTION...] -- COMMAND [ARGUMENT...]\n"
			   "\n"
			   "Samples the stacks that use CPU time.\n"
			   "\n" TARGET_HELP "\n" TOTAL_FORMATS_HELP "\n"
			   "Example:\n"
			   "  stackctl profile --pid 4242 --duration 30 -o cpu.html\n";

struct profile {
	struct record_options options;
	uint32_t frequency;
	bool no_kernel;
	struct cpu_clock clock;
	struct stackctl_profile_bpf *bpf;
};

static const struct option_spec option_specs[] = {
	{"frequency", 'F', "HERTZ", "samples in each second of CPU time (default: 99)",
	 option_count, offsetof(struct profile, frequency)},
	{"no-kernel", 0, NULL, "leave out the kernel's frames", option_flag,
	 offsetof(struct profile, no_kernel)},
	{0},
};

static void profile_free(struct profile *profile)
{
	cpu_clock_close(&profile->clock);
	stackctl_profile_bpf__destroy(profile->bpf);
}

static int attach(void *context, const struct target *target)
{
	struct profile *profile = context;

	return cpu_clock_attach(&profile->clock, profile->bpf->progs.on_tick, target);
}

static void convert(void *context, const struct total *total, int64_t *values)
{
	const struct profile *profile = context;

	values[0] = (int64_t)total->samples;
	values[1] = (int64_t)total->samples * (int64_t)profile->clock.period_ns;
}

/* Nothing is reset, so that no count can race with that. */
static void add_first_totals(void *context, struct totals *totals)
{
	static uint64_t added[PROFILE_FIRST_IDS];
	const struct profile *profile = context;

	for (size_t id = 0; id < PROFILE_FIRST_IDS; id++) {
		const struct first_total *first = &profile->bpf->bss->first_totals[id];
		struct total total = {0};

		if (__atomic_load_n(&first->key.serial, __ATOMIC_ACQUIRE))
			total.samples =
				__atomic_load_n(&first->samples, __ATOMIC_RELAXED) - added[id];
		if (total.samples)
			totals_add(totals, &first->key, &total);
		added[id] += total.samples;
	}
}

static struct bpf_object_skeleton *open_object(void *context, struct target *target)
{
	struct profile *profile = context;

	(void)target;
	profile->bpf = stackctl_profile_bpf__open();
	if (!profile->bpf)
		return fail_to_open();
	profile->bpf->rodata->stack_flags =
		record_stack_flags(&profile->options, !profile->no_kernel);
	return profile->bpf->skeleton;
}

int profile_main(int argc, char **argv)
{
	CLEANUP(profile_free) struct profile profile = {.frequency = DEFAULT_FREQUENCY};
	const struct option_group own = {option_specs, &profile};
	char activity[64];
	struct measure measure = {
		.title = "CPU time",
		.columns = {{"samples", UNIT_COUNT}, {"cpu", UNIT_NANOSECONDS}},
		.period_type = {"cpu", UNIT_NANOSECONDS},
	};
	const struct source source = {
		.activity = activity,
		.noun = "sample",
		.if_empty = {"used too little CPU time for a sample",
			     "raise --frequency, or see where it waits with stackctl offcpu"},
		.measure = &measure,
		.context = &profile,
		.open = open_object,
		.attach = attach,
		.convert = convert,
		.totals.drain = add_first_totals,
	};

	record_options_parse(&profile.options, help, own, false, argc, argv);
	if (record_options_finish(&profile.options, total_formats) < 0 ||
	    cpu_clock_set_frequency(&profile.clock, profile.frequency) < 0)
		return EXIT_USAGE;
	measure.period = (int64_t)profile.clock.period_ns;
	snprintf(activity, sizeof(activity), "sampling at %u Hz", profile.frequency);
	return record(&profile.options, &source);
}
