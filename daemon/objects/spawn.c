/*
 * fork() and posix_spawn() won't do here. They copy every descriptor, and closing the copy of one
 * on a stalled FUSE filesystem would hang each new worker. So the child starts out sharing our
 * table and then takes a copy of only its low end, where no traced process's file is kept.
 */
#include "daemon/objects/spawn.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "daemon/base/log.h"
#include "daemon/objects/disk.h"
#include "daemon/worker/protocol.h"

#define WORKER_NAME "stackd-worker"
#define CHILD_STACK_SIZE (32 * KIB)

#ifdef STACKD_SANITIZE
#define FIRST_CLOSED_FD (STDERR_FILENO + 1) /* for the sanitizers' reports */
#else
#define FIRST_CLOSED_FD 0
#endif

struct launch {
	const struct worker_program *program;
	char *const *argv;
	char *const *environment;
};

static int open_relative(const char *directory, const char *relative)
{
	char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s/" WORKER_NAME, directory, relative);
	return open(path, O_PATH | O_CLOEXEC);
}

int worker_program_open(struct worker_program *out)
{
	CLEANUP(closep) int found = -1;
	char directory[PATH_MAX] = "";

	if (readlink("/proc/self/exe", directory, sizeof(directory) - 1) < 0)
		return log_error(-errno, "Can't find the daemon's own program; is /proc mounted?");
	dirname(directory);
	found = open_relative(directory, ".");
	if (found < 0)
		found = open_relative(directory, STACKD_WORKER_DIR);
	if (found < 0)
		return log_error(-errno,
				 "Can't find " WORKER_NAME " in %s or %s/" STACKD_WORKER_DIR,
				 directory, directory);

	out->fd = fcntl(found, F_DUPFD_CLOEXEC, WORKER_SOCKET_FD + 1);
	out->slot = fcntl(found, F_DUPFD_CLOEXEC, WORKER_SOCKET_FD + 1);
	return out->fd < 0 || out->slot < 0 ? -errno : 0;
}

void worker_program_close(struct worker_program *program)
{
	closep(&program->fd);
	closep(&program->slot);
}

/* Runs in our memory while we wait, so it only makes system calls. */
__attribute__((no_sanitize("address"))) static int child_main(void *userdata)
{
	const struct launch *launch = userdata;
	int fd = launch->program->fd, slot = launch->program->slot;

	/*
	 * The kernel copies descriptors in blocks of 64 and closes the excess on the spot, while we
	 * wait. So the cut is at a block's edge, and the rest is left for the exec to close.
	 */
	if (syscall(SYS_close_range, MAX(DISK_FIRST_FD, (MAX(fd, slot) | 63) + 1), ~0U,
		    CLOSE_RANGE_UNSHARE) == 0 &&
	    syscall(SYS_close_range, FIRST_CLOSED_FD, ~0U, CLOSE_RANGE_CLOEXEC) == 0 &&
	    syscall(SYS_dup3, slot, WORKER_SOCKET_FD, 0) >= 0)
		syscall(SYS_execveat, fd, "", launch->argv, launch->environment, AT_EMPTY_PATH);
	/* In place of the worker's greeting. */
	syscall(SYS_write, slot, &(struct worker_reply){.error = -errno},
		sizeof(struct worker_reply));
	return 1;
}

int worker_spawn(const struct worker_program *program, char *const *argv, char *const *environment,
		 struct spawned *out)
{
	static _Alignas(16) char stack[CHILD_STACK_SIZE];
	struct launch launch = {program, argv, environment};
	CLEANUP(closep) int ours = -1, theirs = -1;
	int pair[2], pidfd = -1, r;
	sigset_t all, saved;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	ours = pair[0];
	theirs = pair[1];
	if (dup3(theirs, program->slot, O_CLOEXEC) < 0)
		return -errno;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	r = clone(child_main, stack + sizeof(stack),
		  CLONE_VM | CLONE_VFORK | CLONE_FILES | CLONE_PIDFD | SIGCHLD, &launch, &pidfd);
	if (r < 0)
		r = -errno;
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	dup3(program->fd, program->slot, O_CLOEXEC);
	if (r < 0)
		return r;
	*out = (struct spawned){.pid = r, .pidfd = pidfd, .socket = TAKE_FD(ours)};
	return 0;
}
