/* `stackctl run`: gives another eBPF tool stackd's user stacks. */
#include "client/cli/base/message.h"
#include "client/cli/commands/commands.h"
#include "client/cli/files/cgroups.h"
#include "client/cli/record/options.h"
#include "client/cli/record/preload.h"
#include "client/cli/run/server.h"
#include "client/cli/run/session.h"
#include "client/preload/requests.h"
#include "diagnosis/machine.h"

#define MOST_STACKS (1 << 29) /* see STACK_KEY() */

static const char help[] =
	"Usage: stackctl run [OPTION...] -- TOOL [ARG...]\n"
	"\n"
	"Runs an eBPF tool such as bpftrace or one of BCC's, as it is installed, and gives it "
	"whole\n"
	"user stacks. Tools that name frames through libbcc also get those of interpreters.\n"
	"\n"
	"The processes that the tool probes are found and indexed ahead. Name any others, so that\n"
	"each of their stacks has one row from the start.\n";

static const char *option_cgroup(const char *text, void *field)
{
	struct run_options *options = field;
	char **cgroups =
		reallocarray(options->cgroups, options->cgroup_count + 1, sizeof(*cgroups));

	if (!cgroups)
		return "fewer cgroups";
	options->cgroups = cgroups;
	return option_string(text, &cgroups[options->cgroup_count++]);
}

static const struct option_spec option_specs[] = {
	{"pid", 'p', "PID[,PID]", "index these processes and their descendants", option_pids,
	 offsetof(struct run_options, pids)},
	{"cgroup", 0, "PATH", "index this cgroup v2 folder's processes; may be repeated",
	 option_cgroup, 0},
	{"max-stacks", 0, "N", "most stacks kept for the tool to read (default: 131072)",
	 option_count, offsetof(struct run_options, max_stacks)},
	{0},
};

/* Turns each cgroup into its folder. */
static int check_targets(struct run_options *options)
{
	CLEANUP(target_close) struct target target = {0};
	int r = 0;

	for (size_t i = 0; r == 0 && i < options->pids.count; i++)
		r = target_add_process(&target, options->pids.pids[i]);
	for (size_t i = 0; r == 0 && i < options->cgroup_count; i++) {
		options->cgroups[i] = cgroup_at(options->cgroups[i]);
		r = options->cgroups[i] ? 0 : -ENOENT;
	}
	return r;
}

/* A caught call comes with a thread's id, which has to be its number in /proc too. */
static int check_machine(struct rlimit *open_files)
{
	char self[PROC_FOLDER_SIZE] = "";

	if (!has_capability(CAP_SYS_ADMIN) || !has_capability(CAP_SYS_PTRACE))
		return fail(-EPERM, "catching a tool's system calls needs CAP_SYS_ADMIN and "
				    "CAP_SYS_PTRACE; run as root");
	if (readlink("/proc/self", self, sizeof(self) - 1) < 0 ||
	    strtol(self, NULL, 10) != getpid())
		return fail(-EINVAL, "/proc is not this pid namespace's; mount a new one");
	return target_check_machine(open_files);
}

int run_main(int argc, char **argv)
{
	static struct run_options options = {.max_stacks = DEFAULT_MAX_STACKS};
	static struct child tool;
	const struct option_group groups[] = {
		{option_specs, &options},
		{common_option_specs, &options.common},
		{0},
	};
	char **command = options_parse(&(struct usage){"run", help, groups, .takes_command = true},
				       argc, argv)
				 .command;

	if (!command)
		return fail(EXIT_USAGE, "no tool: give one after '--'; see stackctl run --help");
	if (options.max_stacks > MOST_STACKS)
		return fail(EXIT_USAGE, "--max-stacks is at most %d", MOST_STACKS);
	message_set_verbose(options.common.verbose);
	if (child_find(&tool, command) < 0)
		return tool.exit_status;
	if (check_machine(&tool.open_files) < 0 || check_targets(&options) < 0 ||
	    preload_library(&tool, RUN_LIBRARY, NULL) < 0 ||
	    child_set_variable(&tool, TOOL_VARIABLE "=%d", getpid()) < 0)
		return EXIT_FAILURE;
	guard_start(server_run, &options);
	child_replace_self(&tool);
	return tool.exit_status;
}
