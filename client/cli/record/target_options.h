/* The options that say which processes a command is about. */
#pragma once

#include "client/cli/base/options.h"
#include "client/cli/bpf/selection.h"
#include "client/cli/files/proc.h"

/* One kind is set: pids, cgroups, all, or a command. */
struct target_options {
	struct pid_list pids;
	bool no_children;
	struct cgroup_option {
		char *(*find)(const char *text); /* one of files/cgroups.h */
		const char *text;
	} cgroups[MAX_CGROUPS];
	size_t cgroup_count;
	bool all;
	char **command;
};

extern const struct option_spec target_option_specs[];

#define TARGET_HELP                                                                          \
	"TARGET is --pid, --cgroup, --container or --unit, each of which may be repeated,\n" \
	"or --all. A process's descendants are taken with it.\n"

/* A parser of options, for a struct pid_list. It takes several pids between commas or spaces. */
const char *option_pids(const char *text, void *field);

/* Reports a mistake. */
int target_options_check(const struct target_options *options, bool takes_command);
