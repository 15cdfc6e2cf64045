/* The threads of other processes. The daemon takes their stacks, and replies with a file. */
#include <bpf/bpf.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "client/lib/session.h"
#include "client/lib/sized.h"

/*
 * The daemon reads threads only for a session that has shown it a tracing program, and samples
 * running ones only if it has the entry for perf events. A program that does nothing serves both.
 */
static int show_program(struct stackd *sd)
{
	static const struct bpf_insn nothing[] = {
		{.code = BPF_ALU64 | BPF_MOV | BPF_K},
		{.code = BPF_JMP | BPF_EXIT},
	};
	CLEANUP(closep)
	int fd = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "stackd_threads", "", nothing,
			       ARRAY_SIZE(nothing), NULL);

	if (fd < 0)
		return fail(-errno,
			    "cannot load a BPF program: %m; reading threads needs CAP_BPF and "
			    "CAP_PERFMON, as tracing them does");
	return session_call(sd,
			    (struct request){VARLINK_INTERFACE ".GetEntry",
					     json_with(NULL, "program", json_object_new_int(0)),
					     fd},
			    (int64_t)SLOW_CALL_FACTOR * sd->opts.timeout_ms, NULL);
}

static struct request request_for(const struct stackd_threads_opts *opts, int target)
{
	json_object *parameters =
		opts->all ? json_with(NULL, "all", json_object_new_boolean(true))
			  : json_with(NULL, opts->pid ? "pidfd" : "cgroup", json_object_new_int(0));

	parameters = json_with(parameters, "flags", json_object_new_int64((int64_t)opts->flags));
	parameters =
		json_with(parameters, "descendants", json_object_new_boolean(opts->descendants));
	parameters =
		json_with(parameters, "only_waiting", json_object_new_boolean(opts->only_waiting));
	parameters =
		json_with(parameters, "ask_runtimes", json_object_new_boolean(opts->ask_runtimes));
	return (struct request){VARLINK_INTERFACE ".GetThreads", parameters, target};
}

/* Returns the descriptor of the daemon's file. */
static int fetch_threads(struct stackd *sd, const struct stackd_threads_opts *opts, int target)
{
	SESSION_LOCK(sd);
	CLEANUP(call_releasep) struct call *call = NULL;
	int err = recovery_lock_live_setup(sd);

	if (err)
		return err;
	if (!opts->only_waiting || !sd->bindings)
		err = show_program(sd);
	if (!err)
		err = session_call(sd, request_for(opts, target),
				   (int64_t)SLOW_CALL_FACTOR * sd->opts.timeout_ms, &call);
	session_unlock_setup(sd);
	if (err)
		return err;
	err = call_take_fd(call, "threads");
	return err < 0 ? fail(-EPROTO, "the daemon's reply has no threads") : err;
}

static const char *string_at(const struct record_thread *record, uint32_t offset)
{
	const char *bytes = (const char *)record;
	size_t size = record->header.size;

	return offset && offset < size && memchr(bytes + offset, '\0', size - offset)
		       ? bytes + offset
		       : NULL;
}

static int visit_thread(const struct record_thread *record, stackd_thread_fn *visit, void *ctx)
{
	char comm[sizeof(record->comm) + 1] = "";
	struct stackd_thread thread = {
		.event = {record->stack_id, record->pid, record->tid, record->cpu, record->time_ns,
			  record->cgroup_id, 0, ""},
		.name = string_at(record, record->name) ?: record->tid ? comm : "",
		.kind = record->tid ? "thread" : string_at(record, record->kind) ?: "task",
		.waiting = string_at(record, record->waiting),
		.task_id = record->task_id,
		.state = record->state,
	};

	memcpy(thread.event.comm, record->comm, sizeof(record->comm));
	memcpy(comm, record->comm, sizeof(record->comm));
	return visit(ctx, &thread);
}

static int visit_records(const char *bytes, size_t size, stackd_thread_fn *visit, void *ctx)
{
	int err = 0;

	for (size_t at = 0; !err && at < size;) {
		const struct record_header *header = (const void *)(bytes + at);

		if (size - at < sizeof(*header) || header->size < sizeof(*header) ||
		    header->size > size - at || header->size % sizeof(uint64_t))
			return fail(-EPROTO, "the daemon's list of threads is damaged");
		if (header->type == RECORD_THREAD && header->version == RECORD_VERSION &&
		    header->size >= sizeof(struct record_thread))
			err = visit_thread((const void *)header, visit, ctx);
		at += header->size;
	}
	return err;
}

int stackd_threads(struct stackd *sd, const struct stackd_threads_opts *given,
		   stackd_thread_fn *visit, void *ctx)
{
	struct stackd_threads_opts opts = {0};
	CLEANUP(closep) int target = -1, file = -1;
	struct stat status;
	void *bytes;
	int err = sd ? copy_sized(&opts, sizeof(opts), given, "stackd_threads_opts")
		     : fail_no_session();

	if (err)
		return err;
	if (!visit || (opts.pid != 0) + (opts.cgroup != NULL) + opts.all != 1)
		return fail(-EINVAL, "give a function to call, and one of pid, cgroup and all");
	if (!opts.all) {
		target = opts.pid ? watch_open_process(opts.pid)
				  : watch_open_cgroup(opts.cgroup, &status);
		if (target < 0)
			return target;
	}
	file = fetch_threads(sd, &opts, target);
	if (file < 0)
		return file;
	if (fstat(file, &status))
		return fail(-errno, "cannot read the list of threads: %m");
	if (!status.st_size)
		return 0;
	bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
	if (bytes == MAP_FAILED)
		return fail(-errno, "cannot read the list of threads: %m");
	err = visit_records(bytes, status.st_size, visit, ctx);
	munmap(bytes, status.st_size);
	return err;
}
