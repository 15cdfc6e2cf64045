/* `stackctl dump`: every thread's stack, once. */
#include <linux/bpf.h>

#include "client/cli/base/message.h"
#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/dump/report.h"

static const char help[] = "Usage: stackctl dump [OPTION...] TARGET\n"
			   "\n"
			   "Shows where every thread is, running or not, without stopping any.\n"
			   "\n" TARGET_HELP "It may also be just a pid.\n"
			   "\n"
			   "Example:\n"
			   "  stackctl dump 4242\n";

struct dump_options {
	struct common_options common;
	struct target_options target;
	bool json, no_kernel, lines, labels;
};

static const char *option_format(const char *text, void *field)
{
	*(bool *)field = streq(text, "json");
	return streq(text, "json") || streq(text, "text") ? NULL : "text or json";
}

#define FIELD(name) offsetof(struct dump_options, name)

static const struct option_spec option_specs[] = {
	{"format", 'f', "FORMAT", "text (the default), or json with a line for each thread",
	 option_format, FIELD(json)},
	{"no-kernel", 0, NULL, "leave out the kernel's frames", option_flag, FIELD(no_kernel)},
	{"lines", 0, NULL, "add source lines and inlined frames", option_flag, FIELD(lines)},
	{"labels", 0, NULL, "add the goroutines' labels", option_flag, FIELD(labels)},
	{0},
};

static int dump(const struct dump_options *options)
{
	CLEANUP(target_close) struct target target = {0};
	CLEANUP(connection_close) struct connection connection = {0};
	CLEANUP(thread_list_free) struct thread_list list = {0};
	const struct stackd_threads_opts opts = {
		.flags = (options->no_kernel ? BPF_F_USER_STACK : STACKD_F_MIXED) |
			 (options->labels ? STACKD_F_LABELS : 0),
		.ask_runtimes = true,
	};

	if (target_open(&target, &options->target) < 0 ||
	    connection_find_daemon(&connection, &options->common) < 0)
		return EXIT_FAILURE;
	if (connection_open(&connection, (struct stackd_opts){.lines = options->lines}) < 0)
		return fail(EXIT_FAILURE, "%s", stackd_last_error());
	if (thread_list_take(&list, connection.session, &target, opts) < 0)
		return EXIT_FAILURE;
	if (!list.count)
		return fail(EXIT_FAILURE, "the target has no process any more");
	(options->json ? report_thread_lines : report_thread_groups)(stdout, &list);
	unnamed_say(&list.unnamed, *connection.private_daemon.socket);
	refusals_say(&list.refusals);
	return finish_stdout(EXIT_SUCCESS);
}

int dump_main(int argc, char **argv)
{
	struct dump_options options = {0};
	const struct option_group groups[] = {
		{target_option_specs, &options.target},
		{option_specs, &options},
		{common_option_specs, &options.common},
		{0},
	};
	const struct usage usage = {"dump", help, groups, .takes_word = true};
	const char *word = options_parse(&usage, argc, argv).word;
	const char *expected = word ? option_pids(word, &options.target.pids) : NULL;
	int status = EXIT_USAGE;

	message_set_verbose(options.common.verbose);
	if (expected)
		say("'%s' is no target: give %s; see stackctl dump --help", word, expected);
	else if (target_options_check(&options.target, false) == 0)
		status = dump(&options);
	free(options.target.pids.pids);
	return status;
}
