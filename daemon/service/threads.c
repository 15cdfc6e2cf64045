/* GetThreads: once the processes are indexed, a job thread takes their threads' stacks. */
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

#include "daemon/base/log.h"
#include "daemon/service/methods.h"
#include "daemon/service/thread_file.h"
#include "diagnosis/load_failure.h"

struct thread_listing {
	struct job job;
	struct session *session;
	struct task_query query;
	bool only_waiting;
	struct pid_list processes;
	struct task_walker *walker;
	struct thread_file file;
	size_t capacity; /* of its threads */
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
	thread_file_release(&listing->file);
	free(listing->processes.pids);
	free(listing);
}

static int take_process(struct thread_listing *listing, uint32_t pid)
{
	struct thread_file *file = &listing->file;
	struct pid_list threads = {0};
	int r = procfs_list_threads(pid, &threads)
			?: array_reserve(&file->threads, &listing->capacity,
					 file->count + threads.count, sizeof(*file->threads));

	for (size_t i = 0; r == 0 && i < threads.count; i++) {
		struct taken_thread *thread = &file->threads[file->count];

		if (threads.pids[i] == (uint32_t)gettid())
			continue;
		r = task_walker_take(listing->walker, pid, threads.pids[i], thread);
		/* The client's namespace may not have it. */
		file->count += r == 0 && thread->record.tid;
		r = r == -ESRCH ? 0 : r;
	}
	free(threads.pids);
	return r;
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
	listing->error = listing->error ?: task_walker_begin(listing->walker, &listing->query);
	for (size_t i = 0; !listing->error && i < listing->processes.count; i++)
		listing->error = take_process(listing, listing->processes.pids[i]);
}

static int reply_with(struct connection *connection, const struct buffer *records)
{
	CLEANUP(closep) int fd = memfd_create("stackd-threads", MFD_CLOEXEC);
	json_object *reply;

	if (fd < 0)
		return -errno;
	if (write(fd, records->data, records->size) != (ssize_t)records->size)
		return -ENOMEM;
	reply = json_object_new_object();
	json_add_number(reply, "threads", 0);
	connection_reply(connection, reply, &fd, 1);
	return 0;
}

static void answer(struct thread_file *file, int error)
{
	struct thread_listing *listing = CONTAINER_OF(file, struct thread_listing, file);
	struct session *session = listing->session;
	int r = error ?: reply_with(session->connection, &file->records);

	if (*listing->problem) {
		log_warning(0, "cannot load the entry for task iterators: %s", listing->problem);
		connection_fail(session->connection, "Failed", r,
				"the daemon cannot load its entry for task iterators: %s",
				listing->problem);
	} else if (r < 0) {
		connection_fail(session->connection, "Failed", r, "cannot read the threads: %s",
				strerror(-r));
	}
	session_release_threads(session);
}

static void threads_taken(struct job *job)
{
	struct thread_listing *listing = CONTAINER_OF(job, struct thread_listing, job);
	struct session *session = listing->session;

	/* One is kept. A call that comes while that is in use loads another. */
	if (!session->service->idle_walker)
		session->service->idle_walker = TAKE_PTR(listing->walker);
	if (!session_resume(session))
		return;
	if (listing->error)
		answer(&listing->file, listing->error);
	else
		thread_file_write(&listing->file);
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

void method_get_threads(void *ctx, struct connection *connection, json_object *parameters)
{
	const struct service *service = ctx;
	struct session *session = session_of(connection);
	struct process_scope scope = {.pidfd = -1, .cgroup = -1, .file = -1, .then = indexed};
	bool descendants = false, all = false, only_waiting = false, runtimes = false;
	int64_t flags = 0;

	if (!session || connection_get_fd(connection, parameters, "pidfd", &scope.pidfd) < 0 ||
	    connection_get_fd(connection, parameters, "cgroup", &scope.cgroup) < 0 ||
	    connection_get_bool(connection, parameters, "all", &all) < 0 ||
	    connection_get_bool(connection, parameters, "descendants", &descendants) < 0 ||
	    connection_get_bool(connection, parameters, "only_waiting", &only_waiting) < 0 ||
	    connection_get_bool(connection, parameters, "ask_runtimes", &runtimes) < 0 ||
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
		.file = {.processes = service->processes,
			 .resolver = service->resolver,
			 .tracker = &session->tracker,
			 .asks_runtimes = runtimes,
			 .done = answer},
	};
	scope.is_alone = !descendants;
	session_index_processes(session, &scope);
}
