/* `stackctl wall`: all of each thread's time, on a CPU and off it. */
#include "client/cli/commands/commands.h"
#include "client/cli/record/waits.h"

#define DEFAULT_FREQUENCY 499

static const char help[] =
	"Usage: stackctl wall [OPTION...] TARGET\n"
	"       stackctl wall [OPTION...] -- COMMAND [ARGUMENT...]\n"
	"\n"
	"Adds up the time that threads run and wait, by stack. A thread's total is its lifetime.\n"
	"\n" TARGET_HELP "\n" TOTAL_FORMATS_HELP "\n"
	"Example:\n"
	"  stackctl wall --threads --pid 4242 --duration 10 -o wall.html\n";

static const struct measure measure = {
	.title = "Wall-clock time",
	.columns = {{"wall", UNIT_NANOSECONDS},
		    {"cpu", UNIT_NANOSECONDS},
		    {"off_cpu", UNIT_NANOSECONDS}},
	.column_titles = {NULL, "CPU time", "Off-CPU time"},
	.hides_tracing = true,
};

static const struct option_spec option_specs[] = {
	{"frequency", 'F', "HERTZ", "samples in each second of CPU time (default: 499)",
	 option_count, offsetof(struct waits, clock.frequency)},
	{"no-kernel", 0, NULL, "leave out the kernel's frames", option_flag,
	 offsetof(struct waits, no_kernel)},
	{0},
};

static void convert(void *context, const struct total *total, int64_t *values)
{
	(void)context;
	values[1] = total->values[ON_CPU_NS];
	values[2] = total->values[OFF_CPU_NS];
	values[0] = values[1] + values[2];
}

int wall_main(int argc, char **argv)
{
	struct waits waits = {.probability = 1, .preempted = true};
	const struct option_group own = {option_specs, &waits};
	const struct source source = {
		.activity = "timing threads",
		.noun = "sample",
		.if_empty = {"had no thread with a stack", "see stackctl dump"},
		.measure = &measure,
		.convert = convert,
	};

	record_options_parse(&waits.options, help, own, false, argc, argv);
	if (record_options_finish(&waits.options, total_formats) < 0 ||
	    sampled_event_check(&waits.clock, DEFAULT_FREQUENCY) < 0)
		return EXIT_USAGE;
	return waits_record(&waits, source);
}
