/* `stackctl profile`: where CPU time goes, or where an event happens, by sampling. */
#include "client/cli/commands/commands.h"
#include "client/cli/record/sampling.h"

static const char help[] = "Usage: stackctl profile [OPTION...] TARGET\n"
			   "       stackctl profile [OPTION...] -- COMMAND [ARGUMENT...]\n"
			   "\n"
			   "Samples the stacks that use CPU time, or that cause an --event.\n"
			   "\n" TARGET_HELP "\n" TOTAL_FORMATS_HELP "\n"
			   "Example:\n"
			   "  stackctl profile --pid 4242 --duration 30 -o cpu.html\n";

int profile_main(int argc, char **argv)
{
	CLEANUP(sampling_free) struct sampling sampling = {0};
	const struct option_group own = {sampling_option_specs, &sampling};
	struct source source;

	record_options_parse(&sampling.options, help, own, false, argc, argv);
	if (record_options_finish(&sampling.options, total_formats) < 0 ||
	    sampling_make_source(&sampling, &source) < 0)
		return EXIT_USAGE;
	return record(&sampling.options, &source);
}
