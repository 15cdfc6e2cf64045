/* The processes to record: some with their descendants, some cgroups, all, or a command. */
#pragma once

#include <stackd/stackd.h>

#include "client/cli/files/locate.h"
#include "client/cli/record/child.h"
#include "client/cli/record/target_options.h"

/* It starts as zeros. */
struct target {
	enum selection_mode mode;
	const struct target_options *options;
	pid_t pid;   /* of the first process, or of the command once it is forked */
	int *pidfds; /* of the processes that were named, or of the command */
	size_t pidfd_count;
	struct target_cgroup {
		char *path;
		int fd;
	} cgroups[MAX_CGROUPS];
	size_t cgroup_count;
	struct child child;
	struct file_scope files;
};

/* Checks that we may trace, and that the target exists. */
int target_open(struct target *target, const struct target_options *options);

/* Its parts. The first raises the limit on open files, and gives the old one. */
int target_check_machine(struct rlimit *open_files);
int target_add_process(struct target *target, pid_t pid);

/* Forks the command, if there is one, with `files.needed` mapped so that watching indexes them. */
int target_prepare(struct target *target);

/* Returns once the daemon has indexed the target. */
int target_watch(const struct target *target, struct stackd *session);

/* Whether it is only the processes that were named, so that probes can be set in those alone. */
static inline bool target_is_closed(const struct target *target)
{
	return target->mode == SELECT_PID && target->options->no_children;
}

/* Fills an empty list with its present processes, in order and without stackctl. Reports a failure.
 */
int target_list_processes(const struct target *target, struct pid_list *out);

/*
 * Calls stackd_threads() for each part of the target, and leaves out stackctl. Where one part lies
 * within another, its threads come twice. Reports a failure, unless that is of `visit`.
 */
int target_visit_threads(const struct target *target, struct stackd *session,
			 struct stackd_threads_opts opts, stackd_thread_fn *visit, void *context);

/* A descriptor that is readable once one more of `pidfds` has ended. -1 if none is left. */
int target_next_pidfd(const struct target *target);

/* Whether the command or all named processes have ended. Waits up to `timeout_ms` for the next. */
bool target_has_ended(const struct target *target, int timeout_ms);

void target_close(struct target *target);
