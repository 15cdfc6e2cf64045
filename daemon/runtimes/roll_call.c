/* A job opens the process's memory, and each file that the worker then asks for. */
#include "daemon/runtimes/roll_call.h"

#include "daemon/pool/reply.h"
#include "daemon/runtimes/process_files.h"
#include "daemon/worker/protocol/roster.h"

#define MAX_FILES 8

struct roll_call {
	roll_call_fn *done; /* NULL once it has been called, while a job or a request ends */
	void *ctx;
	struct objects *objects;
	struct inspect_request request;
	struct buffer input;
	struct process_files files;
	uint32_t file_count;
	struct disk_job job;
	struct remote remote;
};

static void report(struct roll_call *call, int error, struct bytes items)
{
	roll_call_fn *done = TAKE_PTR(call->done);

	if (done)
		done(call->ctx, error, items);
}

static void finish(struct roll_call *call, int error, struct bytes items)
{
	report(call, error, items);
	remote_close(&call->remote);
	process_files_release(&call->files);
	buffer_release(&call->input);
	free(call);
}

static int submit(struct roll_call *call)
{
	const char *path = call->files.wanted_path;

	if (!call->done || call->files.memory.fd < 0)
		return -ESRCH;
	call->input.size = 0;
	call->request.path_size = path ? strlen(path) + 1 : 0;
	if (buffer_append(&call->input, &call->request, sizeof(call->request)) < 0 ||
	    buffer_append(&call->input, path, call->request.path_size) < 0)
		return -ENOMEM;
	call->remote.task = (struct task){
		.request = {.op = WORKER_ROSTER, .max_reply = ROSTER_MAX_SIZE},
		.input = {call->input.data, call->input.size},
	};
	process_files_attach(&call->files, &call->remote.task);
	return remote_submit(objects_remotes(call->objects), call->files.owner, &call->remote);
}

static void run_open(struct disk_job *job)
{
	process_files_open(&CONTAINER_OF(job, struct roll_call, job)->files);
}

static void on_open_overdue(struct disk_job *job)
{
	report(CONTAINER_OF(job, struct roll_call, job), -ETIMEDOUT, (struct bytes){0});
}

static void on_opened(struct disk_job *job)
{
	struct roll_call *call = CONTAINER_OF(job, struct roll_call, job);
	int r = submit(call);

	if (r < 0)
		finish(call, r, (struct bytes){0});
}

static void open_next(struct roll_call *call)
{
	call->job =
		(struct disk_job){.run = run_open, .give_up = on_open_overdue, .done = on_opened};
	disk_submit(view_disk(call->files.view), &call->job, DISK_FOLLOW,
		    call->files.owner.root_mount);
}

static void on_replied(struct remote *remote, int error, struct bytes payload)
{
	struct roll_call *call = CONTAINER_OF(remote, struct roll_call, remote);
	struct inspect_reply reply;

	process_files_forget_wanted(&call->files);
	if (error || !call->done || !reply_take(&payload, &reply, sizeof(reply)))
		finish(call, error ?: -EBADMSG, (struct bytes){0});
	else if (!reply.path_size)
		finish(call, reply_error(reply.prepared), payload);
	else if (call->file_count++ == MAX_FILES || process_files_want(&call->files, payload) < 0)
		finish(call, -EBADMSG, (struct bytes){0});
	else
		open_next(call);
}

static void on_stalled(struct remote *remote)
{
	report(CONTAINER_OF(remote, struct roll_call, remote), -ETIMEDOUT, (struct bytes){0});
}

struct roll_call *roll_call_start(const struct runtime_instance *instance, roll_call_fn *done,
				  void *ctx)
{
	struct roll_call *call = malloc(sizeof(*call));

	if (!call)
		return NULL;
	*call = (struct roll_call){
		.done = done,
		.ctx = ctx,
		.objects = instance->context->objects,
		.request = {.info = *instance->info, .bias = instance->bias},
		.files = process_files_of(instance->process),
		.remote = {.replied = on_replied, .stalled = on_stalled},
	};
	open_next(call);
	return call;
}

void roll_call_cancel(struct roll_call *call)
{
	if (call)
		call->done = NULL;
}
