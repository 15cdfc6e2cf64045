/* `stackctl top`: a live table of the hottest processes and functions. */
#include <signal.h>

#include "client/cli/commands/commands.h"
#include "client/cli/record/sampling.h"
#include "client/cli/top/screen.h"

static const char help[] =
	"Usage: stackctl top [OPTION...] [TARGET]\n"
	"\n"
	"Shows the processes and functions that have used the most CPU time in the last seconds.\n"
	"Enter shows a function's callers, or one process alone. The default target is --all.\n"
	"\n" TARGET_HELP;

/* A format has no context, and there is only one terminal. */
static struct top_screen screen;
static uint64_t second_ends_ns;

static int add(struct writer *writer, const struct sample *sample)
{
	return screen.is_paused ? 0 : table_add(&screen.table, writer, sample);
}

static int finish(struct writer *writer)
{
	(void)writer;
	screen_close(&screen);
	return 0;
}

static const struct format format_screen = {.name = "top", .add = add, .finish = finish};

static int keyboard(void *context)
{
	(void)context;
	return STDIN_FILENO;
}

static void update(void *context)
{
	const struct sampling *sampling = context;

	if (!screen_update(&screen, &sampling->measure))
		raise(SIGINT);
}

static void on_tick(void *context)
{
	static size_t shown;

	if (now_ns() >= second_ends_ns) {
		second_ends_ns = now_ns() + NS_PER_SEC;
		screen_next_second(&screen);
	} else if (shown == screen.table.count) {
		return;
	}
	shown = screen.table.count;
	update(context);
}

int top_main(int argc, char **argv)
{
	CLEANUP(sampling_free) struct sampling sampling = {0};
	struct record_options *options = &sampling.options;
	struct target_options *target = &options->target;
	const struct option_group groups[] = {
		{target_option_specs, target},
		{sampling_option_specs, &sampling},
		{common_option_specs, &options->common},
		{0},
	};
	struct source source;
	int status;

	options_parse(&(struct usage){.command = argv[0], .text = help, .groups = groups}, argc,
		      argv);
	target->all |= !target->pids.count && !target->cgroup_count;
	if (record_options_finish(options, (const struct format *[]){&format_screen, NULL}) < 0 ||
	    sampling_make_source(&sampling, &source) < 0)
		return EXIT_USAGE;
	if (screen_open(&screen) < 0)
		return EXIT_FAILURE;
	source.is_live = true;
	source.descriptor = keyboard;
	source.on_ready = update;
	source.on_tick = on_tick;
	status = record(options, &source);
	screen_close(&screen);
	return status;
}
