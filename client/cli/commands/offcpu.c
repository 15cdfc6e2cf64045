/* `stackctl offcpu`: where threads wait, and for how long. */
#include "client/cli/commands/commands.h"
#include "client/cli/record/waits.h"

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
	.columns = {{"waits", UNIT_COUNT}, {"off_cpu", UNIT_NANOSECONDS}},
	.main_column = 1,
	.hides_tracing = true,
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
	 option_duration, offsetof(struct waits, min_ns)},
	{"probability", 0, "P", "take each wait with this probability, and scale up (default: 1)",
	 option_probability, offsetof(struct waits, probability)},
	{"preempted", 0, NULL, "also count threads that were only pushed off their CPU",
	 option_flag, offsetof(struct waits, preempted)},
	{"no-kernel", 0, NULL, "leave out the kernel's frames", option_flag,
	 offsetof(struct waits, no_kernel)},
	{0},
};

static int64_t scale_up(const struct waits *waits, uint64_t value)
{
	return (int64_t)((double)value / waits->probability + 0.5);
}

static void convert(void *context, const struct total *total, int64_t *values)
{
	values[0] = scale_up(context, total->samples);
	values[1] = scale_up(context, total->values[OFF_CPU_NS]);
}

int offcpu_main(int argc, char **argv)
{
	struct waits waits = {.probability = 1};
	const struct option_group own = {option_specs, &waits};
	const struct source source = {
		.activity = "timing waits",
		.noun = "wait",
		.if_empty = {"had no wait that was counted",
			     "see what it runs with stackctl profile"},
		.measure = &measure,
		.convert = convert,
	};

	record_options_parse(&waits.options, help, own, false, argc, argv);
	if (record_options_finish(&waits.options, total_formats) < 0)
		return EXIT_USAGE;
	return waits_record(&waits, source);
}
