/* GetThreads: once the processes are indexed, a job thread writes their threads to a file. */
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

#include "daemon/base/log.h"
#include "daemon/base/proc_file.h"
#include "daemon/bpf/task_walker.h"
#include "daemon/service/methods.h"
#include "diagnosis/load_failure.h"

struct thread_listing {
	struct job job;
	struct session *session;
	struct task_query query;
	bool only_waiting;
	struct pid_list processes;
	struct task_walker *walker;
	int file;
	int error;
	char problem[LOAD_FAILURE_SIZE]; /* if the walker could not be loaded */
};

void session_release_threads(struct session *session)
{
	struct thread_listing *listing = TAKE_PTR(session->threads);

	if (!listing)
		return;
	task_walker_free(listing->walker);
	closep(&listing->query.sample_entry);
	closep(&listing->file);
	free(listing->processes.pids);
	free(listing);
}

static int write_process(struct thread_listing *listing, uint32_t pid, FILE *out)
{
	struct pid_list threads = {0};
	int r = procfs_list_threads(pid, &threads);

	for (size_t i = 0; r == 0 && i < threads.count; i++) {
		struct record_thread thread;

		if (threads.pids[i] == (uint32_t)gettid())
			continue;
		r = task_walker_take(listing->walker, pid, threads.pids[i], &thread);
		if (r == -ESRCH)
			r = 0;
		else if (r == 0 && thread.tid) {
			thread.header = (struct record_header){sizeof(thread), RECORD_THREAD,
							       RECORD_VERSION};
			r = fwrite(&thread, sizeof(thread), 1, out) == 1 ? 0 : -errno;
		}
	}
	free(threads.pids);
	return r;
}

static int write_threads(struct thread_listing *listing)
{
	CLEANUP(fclosep) FILE *out = NULL;
	CLEANUP(closep) int copy = -1;
	int r = task_walker_begin(listing->walker, &listing->query);

	if (r < 0)
		return r;
	listing->file = memfd_create("stackd-threads", MFD_CLOEXEC);
	copy = listing->file < 0 ? -1 : fcntl(listing->file, F_DUPFD_CLOEXEC, 0);
	out = copy < 0 ? NULL : fdopen(copy, "w");
	if (!out)
		return -errno;
	copy = -1;
	for (size_t i = 0; r == 0 && i < listing->processes.count; i++)
		r = write_process(listing, listing->processes.pids[i], out);
	return r == 0 && fflush(out) ? -errno : r;
}

static void take_threads(struct job *job)
{
	struct thread_listing *listing = CONTAINER_OF(job, struct thread_listing, job);

	if (!listing->walker) {
		listing->error =
			task_walker_new(listing->session->service->kernel, &listing->walker);
		if (listing->error)
			(void)snprintf(listing->problem, sizeof(listing->problem), "%s",
				       load_failure_text(listing->error));
		malloc_trim(0); /* libbpf has had the kernel's whole BTF in memory */
	}
	if (!listing->error)
		listing->error = write_threads(listing);
}

static void threads_taken(struct job *job)
{
	struct thread_listing *listing = CONTAINER_OF(job, struct thread_listing, job);
	struct session *session = listing->session;
	json_object *reply;

	/* One is kept. A call that comes while that is in use loads another. */
	if (!session->service->idle_walker)
		session->service->idle_walker = TAKE_PTR(listing->walker);
	if (!session_resume(session))
		return;
	if (*listing->problem) {
		log_warning(0, "cannot load the entry for task iterators: %s", listing->problem);
		connection_fail(session->connection, "Failed", listing->error,
				"the daemon cannot load its entry for task iterators: %s",
				listing->problem);
	} else if (listing->error) {
		connection_fail(session->connection, "Failed", listing->error,
				"cannot read the threads: %s", strerror(-listing->error));
	} else {
		reply = json_object_new_object();
		json_add_number(reply, "threads", 0);
		connection_reply(session->connection, reply, &listing->file, 1);
	}
	session_release_threads(session);
}

static void indexed(struct session *session, struct pid_list *processes)
{
	struct thread_listing *listing = session->threads;
	struct service *service = session->service;
	int entry = listing->only_waiting ? -1 : entries_find(&service->entries, "perf_event");

	listing->processes = TAKE(*processes, (struct pid_list){0});
	listing->query.sample_entry = entry < 0 ? -1 : fcntl(entry, F_DUPFD_CLOEXEC, 0);
	listing->walker = TAKE_PTR(service->idle_walker);
	session_submit(session, &listing->job);
}

void method_get_threads(void *ctx UNUSED, struct connection *connection, json_object *parameters)
{
	struct session *session = session_of(connection);
	struct process_scope scope = {.pidfd = -1, .cgroup = -1, .file = -1, .then = indexed};
	bool descendants = false, all = false, only_waiting = false;
	int64_t flags = 0;

	if (!session || connection_get_fd(connection, parameters, "pidfd", &scope.pidfd) < 0 ||
	    connection_get_fd(connection, parameters, "cgroup", &scope.cgroup) < 0 ||
	    connection_get_bool(connection, parameters, "all", &all) < 0 ||
	    connection_get_bool(connection, parameters, "descendants", &descendants) < 0 ||
	    connection_get_bool(connection, parameters, "only_waiting", &only_waiting) < 0 ||
	    connection_get_int(connection, parameters, "flags", 0, INT64_MAX, &flags) < 0)
		return;
	if ((scope.pidfd >= 0) + (scope.cgroup >= 0) + all != 1) {
		connection_fail(connection, "BadRequest", -EINVAL,
				"GetThreads needs one of \"pidfd\", \"cgroup\" and \"all\"");
		return;
	}
	/* The kernel has checked that whoever loaded that program may trace any process. */
	if (!session->entry_count) {
		connection_fail(connection, "PermissionDenied", -EPERM,
				"only a client that can load tracing programs may read threads; "
				"call io.stackd.GetEntry with one first");
		return;
	}
	session_release_threads(session);
	session->threads = malloc(sizeof(*session->threads));
	if (!session->threads) {
		connection_fail(connection, "Failed", -ENOMEM, "the daemon is out of memory");
		return;
	}
	*session->threads = (struct thread_listing){
		.job = {.run = take_threads, .done = threads_taken},
		.session = session,
		.query = {session->maps.entry.token, flags, .sample_entry = -1},
		.only_waiting = only_waiting,
		.file = -1,
	};
	scope.is_alone = !descendants;
	session_index_processes(session, &scope);
}
