/* stackctl: picks the command. It is an ordinary client of stackd, and uses only the public API. */
#include <signal.h>

#include "client/cli/base/message.h"
#include "client/cli/commands/commands.h"
#include "client/cli/parser/protocol.h"

static const struct command {
	const char *name;
	const char *summary;
	int (*run)(int argc, char **argv);
} commands[] = {
	{"profile", "sample the stacks that use CPU time", profile_main},
	{"offcpu", "add up the time that stacks are blocked", offcpu_main},
	{"dump", "show where every thread is now, running or not", dump_main},
	{"wall", "add up all the time of threads, running or blocked", wall_main},
	{"top", "show the hottest processes and functions, live", top_main},
	{"alloc", "add up the memory that stacks allocate, or leak", alloc_main},
	{"trace", "write the stack at each hit of a probe", trace_main},
	{"run", "give another eBPF tool, such as bpftrace, whole stacks", run_main},
	{"status", "show the daemon's sessions, processes, binaries and counters", status_main},
	{"doctor", "check what this kernel and these privileges allow", doctor_main},
};

static int print_help(void)
{
	puts("Usage: stackctl COMMAND [OPTION...]\n"
	     "       stackctl --help | --version\n"
	     "\n"
	     "Whole, named stacks of any process, from stackd.\n"
	     "\n"
	     "Commands:");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  %-8s %s\n", commands[i].name, commands[i].summary);
	puts("\n'stackctl COMMAND --help' shows a command's options.");
	return finish_stdout(EXIT_SUCCESS);
}

static int run_command(int argc, char **argv)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (streq(argv[0], commands[i].name))
			return commands[i].run(argc, argv);
	if (argv[0][0] == '-')
		return fail(EXIT_USAGE,
			    "'%s' is no command, and options go after the command; see "
			    "stackctl --help",
			    argv[0]);
	return fail(EXIT_USAGE, "unknown command '%s'; see stackctl --help", argv[0]);
}

int main(int argc, char **argv)
{
	/* Whole lines, since the command and the daemon write here too. */
	setvbuf(stderr, NULL, _IOLBF, 0);
	/* If this is inherited as ignored, exit statuses are thrown away. */
	signal(SIGCHLD, SIG_DFL);

	if (argc == PARSER_ARGC && streq(argv[1], PARSER_OPTION))
		return parser_main(argv);
	if (argc < 2)
		return fail(EXIT_USAGE, "no command; see stackctl --help");
	if (streq(argv[1], "help") && argc > 2)
		return run_command(2, (char *[]){argv[2], "--help", NULL});
	if (streq(argv[1], "help") || streq(argv[1], "--help") || streq(argv[1], "-h"))
		return print_help();
	if (streq(argv[1], "--version") || streq(argv[1], "-V")) {
		puts("stackctl " STACKD_VERSION);
		return finish_stdout(EXIT_SUCCESS);
	}
	return run_command(argc - 1, argv + 1);
}
