/*
 * Watching processes, cgroups and files. Each goes to the daemon as a descriptor, which means the
 * same in every namespace, and which is kept to ask the next daemon for the same.
 */
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <utlist.h>

#include "client/lib/session.h"

enum watch_kind {
	WATCH_PROCESS,
	WATCH_CGROUP,
	WATCH_FILE,
};

struct watch {
	enum watch_kind kind;
	uint64_t number; /* the pid, or the inode */
	dev_t device;
	int fd;
	struct watch *next;
};

static struct request request_for(const struct watch *watch)
{
	static const char *const names[] = {"pidfd", "cgroup", "file"};

	return (struct request){VARLINK_INTERFACE ".Watch",
				json_with(NULL, names[watch->kind], json_object_new_int(0)),
				watch->fd};
}

static bool has_ended(const struct watch *watch)
{
	struct pollfd exited = {.fd = watch->fd, .events = POLLIN};

	if (watch->kind == WATCH_CGROUP)
		return faccessat(watch->fd, "cgroup.procs", F_OK, 0) && errno == ENOENT;
	return watch->kind == WATCH_PROCESS && poll(&exited, 1, 0) > 0;
}

static void remove_watch(struct stackd *sd, struct watch *watch)
{
	LL_DELETE(sd->watches, watch);
	close(watch->fd);
	free(watch);
}

/* Keeps a tool that watches one short process after another from running out of descriptors. */
static void remove_needless(struct stackd *sd, const struct watch *added)
{
	struct watch *watch, *next;

	LL_FOREACH_SAFE(sd->watches, watch, next)
		if ((watch->kind == added->kind && watch->device == added->device &&
		     watch->number == added->number) ||
		    has_ended(watch))
			remove_watch(sd, watch);
}

/* Takes the descriptor. */
static int add_watch(struct stackd *sd, struct watch wanted)
{
	CLEANUP(freep) struct watch *watch = malloc(sizeof(*watch));
	CLEANUP(closep) int fd = wanted.fd;
	SESSION_LOCK(sd);
	int err = watch ? recovery_lock_live_setup(sd) : fail_no_memory();

	if (err)
		return err;
	err = session_call(sd, request_for(&wanted),
			   (int64_t)SLOW_CALL_FACTOR * sd->opts.timeout_ms, NULL);
	if (!err) {
		remove_needless(sd, &wanted);
		*watch = wanted;
		watch->fd = TAKE_FD(fd);
		LL_PREPEND(sd->watches, watch);
		watch = NULL;
	}
	session_unlock_setup(sd);
	return err;
}

int watch_open_process(pid_t pid)
{
	int fd = (int)syscall(SYS_pidfd_open, pid, 0);

	if (fd >= 0)
		return fd;
	if (errno == ESRCH)
		return fail(-ESRCH, "there is no process %d in this pid namespace", pid);
	if (errno == EINVAL || errno == ENOENT)
		return fail(-EINVAL, "%d is not a process id: for a thread, give its process", pid);
	return fail(-errno, "cannot open process %d: %m", pid);
}

int stackd_watch_pid(struct stackd *sd, pid_t pid)
{
	int fd = sd ? watch_open_process(pid) : fail_no_session();

	return fd < 0 ? fd : add_watch(sd, (struct watch){.number = (uint64_t)pid, .fd = fd});
}

int watch_open_cgroup(const char *path, struct stat *directory)
{
	CLEANUP(closep) int fd = -1;
	struct statfs filesystem;

	if (!path)
		return fail(-EINVAL, "the cgroup's path is NULL");
	fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || fstatfs(fd, &filesystem) || fstat(fd, directory))
		return fail(-errno, "cannot open the cgroup %s: %m", path);
	if (filesystem.f_type != CGROUP2_SUPER_MAGIC)
		return fail(-EINVAL,
			    "%s is not a cgroup v2 directory: give one under /sys/fs/cgroup", path);
	return TAKE_FD(fd);
}

int stackd_watch_cgroup(struct stackd *sd, const char *path)
{
	struct stat directory = {0};
	int fd = sd ? watch_open_cgroup(path, &directory) : fail_no_session();

	if (fd < 0)
		return fd;
	return add_watch(
		sd, (struct watch){.kind = WATCH_CGROUP, .number = directory.st_ino, .fd = fd});
}

int stackd_watch_file(struct stackd *sd, const char *path)
{
	CLEANUP(closep) int fd = -1;
	struct stat file;

	if (!sd)
		return fail_no_session();
	if (!path)
		return fail(-EINVAL, "the file's path is NULL");
	fd = open(path, O_PATH | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &file))
		return fail(-errno, "cannot open %s: %m", path);
	return add_watch(sd, (struct watch){
				     .kind = WATCH_FILE,
				     .number = file.st_ino,
				     .device = file.st_dev,
				     .fd = TAKE_FD(fd),
			     });
}

void watches_restore(struct stackd *sd)
{
	struct watch *watch, *next;

	LL_FOREACH_SAFE(sd->watches, watch, next) {
		CLEANUP(call_releasep) struct call *call = NULL;

		if (has_ended(watch))
			remove_watch(sd, watch);
		else
			control_send(sd->control, request_for(watch), &call);
	}
}

void watches_free(struct stackd *sd)
{
	while (sd->watches)
		remove_watch(sd, sd->watches);
}
