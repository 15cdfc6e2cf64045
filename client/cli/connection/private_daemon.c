#include "client/cli/connection/private_daemon.h"

#include <ftw.h>
#include <sched.h>
#include <signal.h>
#include <stackd/stackd.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "client/cli/base/message.h"
#include "client/cli/files/search.h"
#include "diagnosis/limit.h"

#define START_SECONDS 120 /* verifying the walker is slow under emulation */
#define STOP_SECONDS 10
#define RETRY_US 5000
#define RESTART_SECONDS 1
#define MAX_SERVERS 16

struct launch {
	char *program;
	char *socket;
	bool serves_a_tool;
	const struct debug_dirs *debug_dirs;
	char folder[80]; /* short enough for the socket's path */
};

static int make_folder(struct launch *launch)
{
	const char *parents[] = {getenv("TMPDIR"), "/tmp", "/run"};
	int size = sizeof(launch->folder);

	for (size_t i = 0; i < ARRAY_SIZE(parents); i++)
		if (parents[i] && parents[i][0] == '/' &&
		    snprintf(launch->folder, size, "%s/stackctl.XXXXXX", parents[i]) < size &&
		    mkdtemp(launch->folder))
			return 0;
	return fail_errno("can't make a folder for a private daemon: %m; set TMPDIR to a writable "
			  "folder");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	remove(path);
	return 0;
}

static void end_with_parent(pid_t parent)
{
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != parent)
		raise(SIGTERM);
}

/* libdebuginfod takes a server without a scheme as curl does, and skips words such as ima:ignore.
 */
static char **add_servers(char **argument)
{
	char *rest = getenv("DEBUGINFOD_URLS"), *word;

	for (int i = 0; rest && i < MAX_SERVERS && (word = strtok_r(NULL, " \t\n", &rest)); i++) {
		const char *scheme = strstr(word, "://") ? ""
				     : *word == '/'	 ? "file://"
							 : "http://";

		if (!after_prefix(word, "ima:") &&
		    asprintf(argument, "--debuginfod-url=%s%s", scheme, word) > 0)
			argument++;
	}
	return argument;
}

/* The mount namespace takes the daemon's bpffs, and all its pins, with it when the daemon ends. */
static void exec_daemon(const struct launch *launch)
{
	char pins[sizeof(launch->folder) + 8];
	char *arguments[2 * MAX_DEBUG_DIRS + MAX_SERVERS + 9] = {
		"stackd", "--socket", launch->socket, "--pin-dir", pins, "--log-level", "warning"};
	char **next = add_servers(&arguments[7]);
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	snprintf(pins, sizeof(pins), "%s/pins", launch->folder);
	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0) {
		say("a private daemon needs a mount namespace: %m; run as root, or start the "
		    "stackd service");
		return;
	}
	mkdir(pins, 0700);
	/* If stackctl runs as a service, these are about stackctl. */
	unsetenv("NOTIFY_SOCKET");
	unsetenv("WATCHDOG_USEC");
	for (size_t i = 0; i < launch->debug_dirs->count; i++) {
		*next++ = "--debug-dir";
		*next++ = launch->debug_dirs->paths[i];
	}
	*next = launch->serves_a_tool ? "--lazy-entry" : NULL;
	execv(launch->program, arguments);
	say("can't run %s: %m", launch->program);
}

/* Waits until the daemon has ended, by itself or because SIGTERM came. Returns its wait status. */
static int supervise(pid_t daemon, const sigset_t *signals, bool *stopping)
{
	const struct timespec timeout = {.tv_sec = STOP_SECONDS};
	int status = 0;

	while (waitpid(daemon, &status, WNOHANG) == 0) {
		int signal = sigtimedwait(signals, NULL, *stopping ? &timeout : NULL);

		if (signal == SIGTERM) {
			*stopping = true;
			kill(daemon, SIGTERM);
		} else if (signal < 0 && errno == EAGAIN) {
			kill(daemon, SIGKILL);
		}
	}
	return status;
}

static int fail_to_fork(void)
{
	return fail_errno("can't start a private daemon: %s", spawn_error_text(-errno));
}

/* A daemon that exits has said why. For one that was killed, this says so. */
static bool has_failed(int status)
{
	if (!WIFSIGNALED(status))
		return WEXITSTATUS(status);
	/* We sent that, before the daemon had set up its handler. */
	if (WTERMSIG(status) == SIGTERM)
		return false;
	say("the private daemon was killed by SIG%s; %s", sigabbrev_np(WTERMSIG(status)) ?: "RT",
	    WTERMSIG(status) == SIGKILL
		    ? "if dmesg shows that memory ran out, raise the cgroup's memory.max"
	    : WTERMSIG(status) == SIGSYS ? "allow its system calls in the seccomp filter"
					 : "report this as a bug");
	return true;
}

/* Returns the daemon's wait status, or a negative errno. */
static int run_daemon(const struct launch *launch, const sigset_t *signals, bool *stopping)
{
	pid_t keeper = getpid(), daemon = fork();

	if (daemon == 0) {
		end_with_parent(keeper);
		exec_daemon(launch);
		_exit(EXIT_FAILURE);
	}
	return daemon > 0 ? supervise(daemon, signals, stopping) : fail_to_fork();
}

/* Only a daemon that was killed after it had begun to serve is worth another try. */
static bool await_restart(const struct launch *launch, int status)
{
	sigset_t stop;

	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	return launch->serves_a_tool && status > 0 && WIFSIGNALED(status) &&
	       access(launch->socket, F_OK) == 0 &&
	       sigtimedwait(&stop, NULL, &(struct timespec){.tv_sec = RESTART_SECONDS}) < 0;
}

/* The keeper process runs the daemon and cleans up after it. It reports its failures. */
static int keep(const struct launch *launch, pid_t parent)
{
	bool stopping = false, failed;
	sigset_t signals;
	int status;

	setsid();
	prctl(PR_SET_NAME, "stackd-keeper");
	end_with_parent(parent);
	/* Probes and pipes must close when stackctl ends. */
	syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGCHLD);

	do {
		status = run_daemon(launch, &signals, &stopping);
		failed = status < 0 || has_failed(status);
	} while (!stopping && await_restart(launch, status));
	nftw(launch->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Signals are blocked from before the folder exists until the keeper, which blocks all, has it. */
static int start_keeper(struct private_daemon *daemon, struct launch *launch)
{
	pid_t parent = getpid(), keeper = -1;
	sigset_t all, before;
	int r;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	r = make_folder(launch);
	if (r == 0) {
		snprintf(daemon->socket, sizeof(daemon->socket), "%s/socket", launch->folder);
		keeper = fork();
	}
	if (keeper == 0)
		_exit(keep(launch, parent));
	if (keeper > 0) {
		daemon->keeper = keeper;
	} else if (r == 0) {
		r = fail_to_fork();
		rmdir(launch->folder);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	return r;
}

int private_daemon_wait(struct private_daemon *daemon)
{
	struct stackd_opts opts = {.sz = sizeof(opts), .socket_path = daemon->socket};
	uint64_t deadline = now_ns() + START_SECONDS * NS_PER_SEC;
	int status;

	while (now_ns() < deadline) {
		CLEANUP(freep) char *answer = stackd_status(&opts);

		if (answer)
			return 0;
		if (waitpid(daemon->keeper, &status, WNOHANG) > 0) {
			daemon->keeper = 0;
			return status ? -ESRCH
				      : fail(-ESRCH, "the private daemon died as it started; run "
						     "stackd by hand to see why");
		}
		usleep(RETRY_US);
	}
	return fail(-ETIMEDOUT, "the private daemon does not answer: %s", stackd_last_error());
}

int private_daemon_start(struct private_daemon *daemon)
{
	CLEANUP(freep) char *program = search_beside_self("stackd", X_OK) ?: search_beside_self("../sbin/stackd", X_OK) ?: search_program(-1, "stackd");
	struct launch launch = {.program = program,
				.socket = daemon->socket,
				.serves_a_tool = daemon->serves_a_tool,
				.debug_dirs = daemon->debug_dirs};

	if (!program)
		return fail(-ENOENT,
			    "no daemon is running, and there is no stackd beside stackctl, "
			    "in ../sbin or in $PATH; install it, or give --socket");
	return start_keeper(daemon, &launch);
}

void private_daemon_stop(struct private_daemon *daemon)
{
	if (!daemon->keeper)
		return;
	kill(daemon->keeper, SIGTERM);
	waitpid(daemon->keeper, NULL, 0);
	daemon->keeper = 0;
}
