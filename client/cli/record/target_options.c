#include "client/cli/record/target_options.h"

#include "client/cli/base/message.h"
#include "client/cli/files/cgroups.h"

#define FIELD(name) offsetof(struct target_options, name)
#define PID_SEPARATORS ", \n" /* those of pgrep and pidof too */

const char *option_pids(const char *text, void *field)
{
	static const char expected[] = "process ids, such as 4242 or 4242,4243";
	CLEANUP(freep) char *copy = strdup(text);
	char *rest = copy, *word;
	const char *problem = expected;
	uint32_t pid;

	while (rest && (word = strtok_r(NULL, PID_SEPARATORS, &rest))) {
		if (option_count(word, &pid))
			return expected;
		if (!pid_list_has(field, (pid_t)pid) && pid_list_add(field, (pid_t)pid) < 0)
			return "fewer pids";
		problem = NULL;
	}
	return problem;
}

static const char *add_cgroup(struct target_options *options, struct cgroup_option cgroup)
{
	if (options->cgroup_count == MAX_CGROUPS)
		return "at most 32 cgroups, containers and units";
	options->cgroups[options->cgroup_count++] = cgroup;
	return *cgroup.text ? NULL : "a name";
}

static const char *option_cgroup(const char *text, void *options)
{
	return add_cgroup(options, (struct cgroup_option){cgroup_at, text});
}

static const char *option_container(const char *text, void *options)
{
	return add_cgroup(options, (struct cgroup_option){cgroup_of_container, text});
}

static const char *option_unit(const char *text, void *options)
{
	return add_cgroup(options, (struct cgroup_option){cgroup_of_unit, text});
}

const struct option_spec target_option_specs[] = {
	{"pid", 'p', "PID[,PID]", "these processes, with their threads and descendants",
	 option_pids, FIELD(pids)},
	{"no-children", 0, NULL, "leave out the descendants of --pid", option_flag,
	 FIELD(no_children)},
	{"cgroup", 0, "PATH", "the processes in this cgroup v2 folder and below it", option_cgroup,
	 0},
	{"container", 0, "ID", "the processes of this container", option_container, 0},
	{"unit", 0, "NAME", "the processes of this systemd unit", option_unit, 0},
	{"all", 'a', NULL, "every process in this pid namespace", option_flag, FIELD(all)},
	{0},
};

int target_options_check(const struct target_options *options, bool takes_command)
{
	int kinds =
		!!options->pids.count + !!options->cgroup_count + options->all + !!options->command;

	if (kinds != 1)
		return fail(
			-EINVAL,
			"%s: give either --pid PID, or --cgroup PATH, --container ID and --unit "
			"NAME, or --all%s",
			kinds ? "more than one target" : "no target",
			takes_command ? ", or -- COMMAND" : "");
	if (options->no_children && !options->pids.count)
		return fail(-EINVAL, "--no-children goes only with --pid");
	return 0;
}
