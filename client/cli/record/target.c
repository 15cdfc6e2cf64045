#include "client/cli/record/target.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "client/cli/base/message.h"
#include "diagnosis/limit.h"
#include "diagnosis/machine.h"

#define MIN_DESCRIPTORS 64
#define DESCRIPTORS_PER_CPU 3

static int open_pidfd(struct target *target, pid_t pid)
{
	int *pidfds = reallocarray(target->pidfds, target->pidfd_count + 1, sizeof(*pidfds));

	if (!pidfds)
		return fail_memory();
	target->pid = target->pid ?: pid;
	target->pidfds = pidfds;
	pidfds[target->pidfd_count] = (int)syscall(SYS_pidfd_open, pid, 0);
	if (pidfds[target->pidfd_count] >= 0)
		return pidfds[target->pidfd_count++];
	if (errno == ESRCH)
		return fail_errno("there is no process %d in this pid namespace", pid);
	if (errno == EINVAL || errno == ENOENT)
		return fail_errno("%d is a thread; give its process, the Tgid in /proc/%d/status",
				  pid, pid);
	return fail_errno("can't open process %d: %m", pid);
}

static bool has_ended(int pidfd, int timeout_ms)
{
	return poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, timeout_ms) > 0;
}

int target_add_process(struct target *target, pid_t pid)
{
	int pidfd = open_pidfd(target, pid);

	if (pidfd < 0)
		return pidfd;
	if (pid == getpid())
		return fail(-EINVAL, "%d is stackctl itself; give another process", pid);
	if (proc_folder(target->pid, target->files.proc) < 0 || has_ended(pidfd, 0))
		return fail(-ESRCH, "process %d has already exited", pid);
	return 0;
}

static int add_cgroup(struct target *target, struct cgroup_option option)
{
	struct target_cgroup *cgroup = &target->cgroups[target->cgroup_count];

	cgroup->path = option.find(option.text);
	if (!cgroup->path)
		return -ENOENT;
	target->cgroup_count++;
	cgroup->fd = open(cgroup->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return cgroup->fd < 0 ? fail_errno("can't open %s: %m", cgroup->path) : 0;
}

/* Each probe site may take one. The command gets the old limit back. */
static const char *allow_all_descriptors(struct rlimit *old)
{
	if (getrlimit(RLIMIT_NOFILE, old) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){old->rlim_max, old->rlim_max});
	return descriptors_problem(MIN_DESCRIPTORS + DESCRIPTORS_PER_CPU * get_nprocs());
}

int target_check_machine(struct rlimit *open_files)
{
	const char *problem = privileges_problem() ?: btf_problem();

	problem = problem ?: allow_all_descriptors(open_files);
	/* An old kernel would log a warning about the programs' maps before it refused them. */
	problem = problem ?: kernel_problem();
	return problem ? fail(-EPERM, "%s", problem) : 0;
}

int target_open(struct target *target, const struct target_options *options)
{
	int r = target_check_machine(&target->child.open_files);

	target->options = options;
	target->mode = options->pids.count     ? SELECT_PID
		       : options->cgroup_count ? SELECT_CGROUP
		       : options->command      ? SELECT_COMMAND
					       : SELECT_ALL;
	for (size_t i = 0; r == 0 && i < options->pids.count; i++)
		r = target_add_process(target, options->pids.pids[i]);
	for (size_t i = 0; r == 0 && i < options->cgroup_count; i++)
		r = add_cgroup(target, options->cgroups[i]);
	if (r < 0 || !options->command)
		return r;
	if (child_find(&target->child, options->command) < 0)
		return -ENOEXEC;
	needed_add(&target->files.needed, target->child.path);
	return 0;
}

int target_prepare(struct target *target)
{
	if (target->mode != SELECT_COMMAND)
		return 0;
	/* Tables belong to a file's content, so they are still there after the child's exec. */
	needed_map_code(&target->files.needed);
	if (child_fork(&target->child) < 0 || open_pidfd(target, target->child.pid) < 0)
		return -ECHILD;
	return 0;
}

int target_watch(const struct target *target, struct stackd *session)
{
	const struct pid_list *named = &target->options->pids;
	int r = target->mode == SELECT_COMMAND ? stackd_watch_pid(session, target->pid) : 0;

	for (size_t i = 0; r == 0 && i < named->count; i++) {
		r = stackd_watch_pid(session, named->pids[i]);
		/* The others are still worth recording. */
		r = named->count > 1 && has_ended(target->pidfds[i], 0) ? 0 : r;
	}
	for (size_t i = 0; r == 0 && i < target->cgroup_count; i++)
		r = stackd_watch_cgroup(session, target->cgroups[i].path);
	return r < 0 ? fail(r, "%s", stackd_last_error()) : 0;
}

int target_list_processes(const struct target *target, struct pid_list *out)
{
	int r = target->mode == SELECT_ALL ? pid_list_processes(out) : 0;

	for (size_t i = 0; r == 0 && i < target->pidfd_count; i++) {
		pid_t pid = i ? target->options->pids.pids[i] : target->pid;

		if (!has_ended(target->pidfds[i], 0))
			r = pid_list_add(out, pid)
				    ?: target_is_closed(target) ? 0
								: pid_list_descendants(out, pid);
	}
	for (size_t i = 0; r == 0 && i < target->cgroup_count; i++)
		r = pid_list_cgroup(out, target->cgroups[i].path);
	pid_list_tidy(out, getpid());
	return r < 0 ? fail(r, "can't list the processes: %s", strerror(-r)) : 0;
}

struct thread_visitor {
	stackd_thread_fn *visit;
	void *context;
	int result;
};

static int visit_others(void *context, const struct stackd_thread *thread)
{
	struct thread_visitor *visitor = context;

	if (thread->event.pid != (uint32_t)getpid())
		visitor->result = visitor->visit(visitor->context, thread);
	return visitor->result;
}

int target_visit_threads(const struct target *target, struct stackd *session,
			 struct stackd_threads_opts opts, stackd_thread_fn *visit, void *context)
{
	const struct pid_list *named = &target->options->pids;
	struct thread_visitor visitor = {visit, context, 0};
	int r = 0;

	opts.sz = sizeof(opts);
	opts.all = target->mode == SELECT_ALL;
	opts.descendants = !target_is_closed(target);
	for (size_t i = 0; r == 0 && i < opts.all + named->count + target->cgroup_count; i++) {
		opts.pid = named->count ? named->pids[i] : 0;
		opts.cgroup = target->cgroup_count ? target->cgroups[i].path : NULL;
		r = stackd_threads(session, &opts, visit_others, &visitor);
		/* One that has ended has no threads, and the others are still wanted. */
		r = r == -ESRCH ? 0 : r;
	}
	return r == 0 || visitor.result ? r : fail(r, "%s", stackd_last_error());
}

int target_next_pidfd(const struct target *target)
{
	for (size_t i = 0; i < target->pidfd_count; i++)
		if (!has_ended(target->pidfds[i], 0))
			return target->pidfds[i];
	return -1;
}

bool target_has_ended(const struct target *target, int timeout_ms)
{
	int pidfd = target_next_pidfd(target);

	return target->pidfd_count &&
	       (pidfd < 0 || (has_ended(pidfd, timeout_ms) && target_next_pidfd(target) < 0));
}

void target_close(struct target *target)
{
	while (target->pidfd_count)
		close(target->pidfds[--target->pidfd_count]);
	free(TAKE_PTR(target->pidfds));
	for (; target->cgroup_count; target->cgroup_count--) {
		closep(&target->cgroups[target->cgroup_count - 1].fd);
		free(target->cgroups[target->cgroup_count - 1].path);
	}
	child_free(&target->child);
	needed_free(&target->files.needed);
}
