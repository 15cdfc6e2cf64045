/*
 * Watch: lists the processes on a job thread, has them indexed, and replies when they are.
 * GetThreads begins in the same way.
 */
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "daemon/base/proc_file.h"
#include "daemon/process/procfs.h"
#include "daemon/service/methods.h"

/* A process may never stop mapping code. What it maps later than this is not waited for. */
#define NEW_CODE_NS NS_PER_SEC

struct watch {
	struct job job;
	struct session *session;
	int pid; /* 0 for a cgroup, a file or all processes */
	int fd;	 /* of the first two, until it is listed */
	bool is_file, is_alone;
	void (*then)(struct session *session, struct pid_list *indexed);
	struct watched_file file;
	int error;
	struct pid_list list;
	size_t indexed;
	uint64_t until_ns;
};

void session_release_watch(struct session *session)
{
	struct watch *watch = TAKE_PTR(session->watch);

	if (!watch)
		return;
	free(watch->list.pids);
	free(watch->file.path);
	free(watch);
}

void session_check_watch(struct session *session)
{
	struct watch *watch = session->watch;

	if (!watch || session->busy)
		return;
	while (watch->indexed < watch->list.count &&
	       processes_is_indexed(session->service->processes, watch->list.pids[watch->indexed],
				    watch->until_ns))
		watch->indexed++;
	if (watch->indexed < watch->list.count)
		return;
	if (watch->then)
		watch->then(session, &watch->list);
	else
		connection_reply(session->connection, NULL, NULL, 0);
	session_release_watch(session);
}

/* The descriptor is the client's and could be of any filesystem, so even this may block. */
static void list_processes(struct job *job)
{
	struct watch *watch = CONTAINER_OF(job, struct watch, job);
	CLEANUP(closep) int fd = TAKE_FD(watch->fd);
	struct statfs filesystem;

	if (watch->pid && watch->is_alone)
		watch->error = pid_list_add(&watch->list, watch->pid);
	else if (watch->pid)
		watch->error = procfs_list_family(watch->pid, &watch->list);
	else if (fd < 0)
		watch->error = procfs_list_all(&watch->list);
	else if (watch->is_file)
		watch->error = watched_file_identify(&watch->file, fd)
				       ?: procfs_list_users(&watch->file, &watch->list);
	else if (fstatfs(fd, &filesystem) < 0 || filesystem.f_type != CGROUP2_SUPER_MAGIC)
		watch->error = -ENOTDIR;
	else
		watch->error = procfs_list_cgroup(fd, &watch->list);
}

static void listed(struct job *job)
{
	struct watch *watch = CONTAINER_OF(job, struct watch, job);
	struct session *session = watch->session;
	struct processes *processes;
	int r = watch->error;

	if (!session_resume(session))
		return;
	processes = session->service->processes;
	if (r == 0 && watch->is_file)
		r = processes_watch_file(processes, &watch->file);
	for (size_t i = 0; r == 0 && i < watch->list.count; i++)
		r = watch->is_file || watch->then
			    ? processes_index(processes, watch->list.pids[i])
			    : processes_watch(processes, watch->list.pids[i], session->index);
	if (r == 0) {
		session_check_watch(session);
		return;
	}
	session_release_watch(session);
	if (r == -ENOTDIR)
		connection_fail(
			session->connection, "BadRequest", r,
			"that is not a directory of a cgroup v2 filesystem; name one below "
			"/sys/fs/cgroup, or below /sys/fs/cgroup/unified in a hybrid layout");
	else if (r == -EINVAL)
		connection_fail(session->connection, "BadRequest", r,
				"that is not a regular file; name a program or a library");
	else if (r == -E2BIG)
		connection_fail(session->connection, "LimitReached", r,
				"a session may watch %d files; watch their processes instead",
				MAX_WATCHED_FILES);
	else
		connection_fail(session->connection, "Failed", r, "cannot list the processes: %s",
				strerror(-r));
}

/* The pid, in our namespace, behind a pidfd. Answers the call if it fails. */
static int pid_to_watch(struct connection *connection, int pidfd)
{
	CLEANUP(freep) char *number = NULL;
	char path[64];
	int pid;

	(void)snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", pidfd);
	number = proc_read_field(AT_FDCWD, path, "Pid:");
	if (!number)
		return connection_fail(connection, "BadRequest", -EBADF,
				       "\"pidfd\" must be a descriptor from pidfd_open()");
	pid = (int)strtol(number, NULL, 10);
	if (pid < 0)
		return connection_fail(connection, "Failed", -ESRCH, "the process has exited");
	if (pid == 0)
		return connection_fail(connection, "Failed", -EREMOTE,
				       "the process is outside the daemon's pid namespace; run "
				       "stackd in a namespace that contains it");
	return pid;
}

void session_index_processes(struct session *session, const struct process_scope *scope)
{
	int fd = scope->file >= 0 ? scope->file : scope->cgroup;
	CLEANUP(closep) int copy = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
	int pid = scope->pidfd < 0 ? 0 : pid_to_watch(session->connection, scope->pidfd);

	if (pid < 0)
		return;
	session->watch = fd < 0 || copy >= 0 ? malloc(sizeof(*session->watch)) : NULL;
	if (!session->watch) {
		connection_fail(session->connection, "Failed", -errno,
				"the daemon is out of memory or descriptors");
		return;
	}
	*session->watch = (struct watch){
		.job = {.run = list_processes, .done = listed},
		.session = session,
		.pid = pid,
		.until_ns = now_ns() + NEW_CODE_NS,
		.fd = TAKE_FD(copy),
		.is_file = scope->file >= 0,
		.is_alone = scope->is_alone,
		.then = scope->then,
		.file.session = session->index,
	};
	session_submit(session, &session->watch->job);
}

void method_watch(void *ctx UNUSED, struct connection *connection, json_object *parameters)
{
	struct session *session = session_of(connection);
	struct process_scope scope = {.pidfd = -1, .cgroup = -1, .file = -1};

	if (!session || connection_get_fd(connection, parameters, "pidfd", &scope.pidfd) < 0 ||
	    connection_get_fd(connection, parameters, "cgroup", &scope.cgroup) < 0 ||
	    connection_get_fd(connection, parameters, "file", &scope.file) < 0)
		return;
	if ((scope.pidfd >= 0) + (scope.cgroup >= 0) + (scope.file >= 0) == 1)
		session_index_processes(session, &scope);
	else
		connection_fail(connection, "BadRequest", -EINVAL,
				"Watch needs one of \"pidfd\", \"cgroup\" and \"file\"");
}
