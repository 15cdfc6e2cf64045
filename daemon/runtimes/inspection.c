/*
 * Questions and records wait in queues, and one request at a time takes all of them to the worker.
 * A job comes first if a file must be opened or a text read for it. A runtime that is still
 * starting is asked again and again, less often as time goes by.
 */
#include "daemon/runtimes/inspection.h"

#include <sys/param.h>

#include "bpf/abi/raw.h"
#include "daemon/base/timer.h"
#include "daemon/pool/reply.h"
#include "daemon/runtimes/answers.h"
#include "daemon/runtimes/process_files.h"
#include "daemon/runtimes/unread.h"

#define MAX_WAITING_RECORDS (16 * MIB)

/* So a runtime is attached within an eighth of the time that it took to start. */
#define RETRY_DIVISOR 8
#define MAX_RETRY_MS 1000

/* After an eviction the worker's records still serve the stacks that are on their way. */
#define DRAIN_MS 1500 /* a batched stack waits in the ring for up to a second */

struct inspection {
	struct runtime_instance *instance; /* NULL once freed, while a job or a request ends */
	struct objects *objects;
	struct inspect_request request; /* with the info as it was before it was prepared */
	struct timer soon, retry, drain;
	uint64_t created_ns;
	bool starting, unprepared, running, stalled, draining;
	bool lost_records; /* BPF is told after a pause, lest it resend them for every stack */

	struct answers answers;
	struct buffer records, unread;
	struct buffer replay; /* the records since the eviction, while it is `draining` */
	struct remote remote;
	uint64_t kept_bytes;
	struct budget_item item;

	/* The job's or the request's, while it is `running`. */
	struct disk_job job;
	struct process_files files;
	struct buffer input;
	bool sent_records;
};

static void destroy(struct inspection *inspection)
{
	remote_close(&inspection->remote);
	answers_release(&inspection->answers);
	buffer_release(&inspection->records);
	buffer_release(&inspection->unread);
	buffer_release(&inspection->replay);
	buffer_release(&inspection->input);
	process_files_release(&inspection->files);
	free(inspection);
}

static void evict(struct budget_item *item)
{
	struct inspection *inspection = CONTAINER_OF(item, struct inspection, item);

	objects_charge(inspection->objects, item, 0);
	inspection->draining = true;
	timer_start(&inspection->drain, DRAIN_MS);
	inspection->instance->invalidate(inspection->instance);
}

static void wake(struct inspection *inspection)
{
	timer_start(&inspection->soon, 0);
}

static void on_drained(struct timer *timer)
{
	struct inspection *inspection = CONTAINER_OF(timer, struct inspection, drain);

	if (inspection->running) {
		timer_start(timer, 1);
		return;
	}
	remote_close(&inspection->remote);
	if (!inspection->answers.waiting)
		answers_release(&inspection->answers);
	buffer_release(&inspection->records);
	inspection->records = inspection->replay;
	inspection->replay = (struct buffer){0};
	inspection->draining = false;
	inspection->kept_bytes = 0;
	if (inspection->records.size)
		wake(inspection);
}

static void notify(struct inspection *inspection)
{
	const struct runtime_context *context = inspection->instance->context;
	void (*hook)(void *ctx) = inspection->starting ? context->retry : context->progressed;

	inspection->starting = false;
	hook(context->ctx);
}

/* Ends a request, or an attempt at one that came to nothing. */
static void finish(struct inspection *inspection, bool ask_again)
{
	bool news = inspection->starting || inspection->answers.asked ||
		    inspection->request.question_count;

	inspection->running = inspection->stalled = false;
	buffer_release(&inspection->input);
	answers_end_request(&inspection->answers, ask_again);
	if (!inspection->draining)
		objects_charge(inspection->objects, &inspection->item,
			       inspection->kept_bytes + inspection->answers.bytes +
				       inspection->records.size);
	if (inspection->answers.waiting || inspection->records.size)
		wake(inspection);
	if (news)
		notify(inspection);
}

static void fail(struct inspection *inspection)
{
	inspection->lost_records |= inspection->sent_records;
	if (inspection->lost_records || inspection->unprepared ||
	    process_files_lack_memory(&inspection->files))
		timer_start(&inspection->retry, MAX_RETRY_MS);
	process_files_forget_wanted(&inspection->files);
	finish(inspection, false);
}

static void follow_preparation(struct inspection *inspection, const struct inspect_reply *reply)
{
	uint64_t age_ms = (now_ns() - inspection->created_ns) / NS_PER_MS;

	if (!inspection->unprepared)
		return;
	if (reply->prepared != -EAGAIN) {
		inspection->unprepared = false;
		inspection->instance->prepared(inspection->instance, reply);
	} else if (!(reply->flags & INSPECT_GONE)) {
		timer_start(&inspection->retry, MIN(age_ms / RETRY_DIVISOR + 1, MAX_RETRY_MS));
	}
}

/* Returns whether the questions that are left are to be asked again. */
static bool take_reply(struct inspection *inspection, const struct inspect_reply *reply,
		       struct bytes rest)
{
	inspection->kept_bytes = MIN(reply->kept_bytes, UINT32_MAX) +
				 (inspection->files.view ? REMOTE_WORKER_BYTES : 0);
	follow_preparation(inspection, reply);
	if ((reply->flags & INSPECT_DROPPED) || (reply->prepared && inspection->sent_records))
		inspection->instance->invalidate(inspection->instance);
	for (uint32_t i = 0; i < reply->answer_count; i++) {
		if (answers_take(&inspection->answers, &rest) < 0)
			return false;
	}
	if (!reply->path_size)
		return reply->answer_count;
	return answers_allow_file(&inspection->answers) &&
	       process_files_want(&inspection->files, rest) == 0;
}

static void on_replied(struct remote *remote, int error, struct bytes payload)
{
	struct inspection *inspection = CONTAINER_OF(remote, struct inspection, remote);
	struct inspect_reply reply;

	if (!inspection->instance) {
		destroy(inspection);
	} else if (error || !reply_take(&payload, &reply, sizeof(reply))) {
		fail(inspection);
	} else {
		process_files_forget_wanted(&inspection->files);
		finish(inspection, take_reply(inspection, &reply, payload));
	}
}

/* Empties the queues even if it fails. */
static int write_input(struct inspection *inspection)
{
	CLEANUP(buffer_release) struct buffer records = inspection->records;
	struct inspect_request *request = &inspection->request;
	const char *path = inspection->files.wanted_path;
	struct buffer *input = &inspection->input;
	int r = buffer_append(input, request, sizeof(*request));
	int count = answers_send(&inspection->answers, input);

	inspection->records = (struct buffer){0};
	inspection->sent_records = records.size;
	request->question_count = MAX(count, 0);
	request->path_size = path ? strlen(path) + 1 : 0;
	if (r < 0 || count < 0 || buffer_append(input, path, request->path_size) < 0 ||
	    buffer_append(input, records.data, records.size) < 0)
		return -ENOMEM;
	memcpy(input->data, request, sizeof(*request));
	return 0;
}

static void submit(struct inspection *inspection)
{
	struct process_files *files = &inspection->files;
	struct remote *remote = &inspection->remote;

	remote->task = (struct task){
		.request = {.op = WORKER_INSPECT, .max_reply = 2 * INSPECT_FULL_REPLY},
		.input = {inspection->input.data, inspection->input.size},
	};
	process_files_attach(files, &remote->task);
	if (process_files_lack_memory(files) ||
	    remote_submit(objects_remotes(inspection->objects), files->owner, remote) < 0)
		fail(inspection);
}

static void on_completed(void *ctx, struct bytes records)
{
	struct inspection *inspection = ctx;

	if (!inspection->instance)
		destroy(inspection);
	else if (buffer_append(&inspection->input, records.data, records.size) < 0)
		fail(inspection);
	else
		submit(inspection);
}

static void send_request(struct inspection *inspection)
{
	if (write_input(inspection) < 0)
		fail(inspection);
	else if (!inspection->unread.size ||
		 !unread_complete(objects_disk(inspection->objects), &inspection->unread,
				  on_completed, inspection))
		submit(inspection);
}

/* Its frames go without names for now. The request or the job goes on. */
static void give_up(struct inspection *inspection)
{
	inspection->stalled = true;
	if (inspection->instance)
		notify(inspection);
}

static void on_stalled(struct remote *remote)
{
	give_up(CONTAINER_OF(remote, struct inspection, remote));
}

static void on_lost(struct remote *remote)
{
	struct runtime_instance *instance =
		CONTAINER_OF(remote, struct inspection, remote)->instance;

	if (instance)
		instance->invalidate(instance);
}

static void run_open(struct disk_job *job)
{
	process_files_open(&CONTAINER_OF(job, struct inspection, job)->files);
}

static void on_open_overdue(struct disk_job *job)
{
	give_up(CONTAINER_OF(job, struct inspection, job));
}

static void on_opened(struct disk_job *job)
{
	struct inspection *inspection = CONTAINER_OF(job, struct inspection, job);

	inspection->stalled = false;
	if (inspection->instance)
		send_request(inspection);
	else
		destroy(inspection);
}

static void start(struct inspection *inspection)
{
	struct process_files *files = &inspection->files;

	if (inspection->running)
		return;
	inspection->running = true;
	if (!files->wanted_path && !process_files_lack_memory(files)) {
		send_request(inspection);
		return;
	}
	inspection->job =
		(struct disk_job){.run = run_open, .give_up = on_open_overdue, .done = on_opened};
	disk_submit(view_disk(files->view), &inspection->job, DISK_FOLLOW, files->owner.root_mount);
}

static void on_soon(struct timer *timer)
{
	start(CONTAINER_OF(timer, struct inspection, soon));
}

static void on_retry(struct timer *timer)
{
	struct inspection *inspection = CONTAINER_OF(timer, struct inspection, retry);

	if (inspection->lost_records)
		inspection->instance->invalidate(inspection->instance);
	inspection->lost_records = false;
	start(inspection);
}

struct inspection *inspection_new(struct runtime_instance *instance)
{
	uint32_t traits = runtime_by_number(instance->info->runtime)->traits;
	struct inspection *inspection = malloc(sizeof(*inspection));
	sd_event *event = instance->context->event;

	if (!inspection)
		return NULL;
	*inspection = (struct inspection){
		.instance = instance,
		.objects = instance->context->objects,
		.request = {.info = *instance->info, .bias = instance->bias},
		.created_ns = now_ns(),
		.starting = traits & RUNTIME_READS_PROCESS,
		.unprepared = traits & RUNTIME_PREPARES,
		.item.evict = evict,
		.remote = {.replied = on_replied, .stalled = on_stalled, .lost = on_lost},
		.files =
			process_files_of(traits & RUNTIME_READS_PROCESS ? instance->process : NULL),
	};
	if (timer_init_immediate(&inspection->soon, event, on_soon) < 0 ||
	    timer_init(&inspection->retry, event, on_retry) < 0 ||
	    timer_init(&inspection->drain, event, on_drained) < 0) {
		inspection_free(inspection);
		return NULL;
	}
	if (traits & RUNTIME_READS_PROCESS)
		start(inspection);
	return inspection;
}

void inspection_free(struct inspection *inspection)
{
	if (!inspection)
		return;
	timer_release(&inspection->soon);
	timer_release(&inspection->retry);
	timer_release(&inspection->drain);
	objects_charge(inspection->objects, &inspection->item, 0);
	inspection->instance = NULL;
	if (!inspection->running)
		destroy(inspection);
}

bool inspection_is_starting(const struct inspection *inspection)
{
	return inspection->starting;
}

static void queue_record(struct inspection *inspection, struct buffer *records, struct bytes record)
{
	uint32_t size = record.size;

	if (records->size > MAX_WAITING_RECORDS ||
	    buffer_append(records, &size, sizeof(size)) < 0 ||
	    buffer_append(records, record.data, size) < 0) {
		buffer_release(records);
		inspection->instance->invalidate(inspection->instance);
	}
}

void inspection_take_record(struct inspection *inspection, struct bytes raw)
{
	const size_t start = offsetof(struct raw_symbol_record, data);
	struct bytes record = {raw.data + start, raw.size - start};
	uint32_t has_unread;

	memcpy(&has_unread, raw.data + offsetof(struct raw_symbol_record, has_unread),
	       sizeof(has_unread));
	if (has_unread)
		record = unread_add(&inspection->unread, raw);
	queue_record(inspection, &inspection->records, record);
	if (inspection->draining)
		queue_record(inspection, &inspection->replay, record);
	wake(inspection);
}

int inspection_name(struct inspection *inspection, const struct runtime_frame *frame,
		    const struct object_names **out)
{
	int r = answers_find(&inspection->answers, frame, out);

	objects_touch(inspection->objects, &inspection->item);
	if (r != -EAGAIN)
		return r;
	r = inspection->stalled ? -ETIMEDOUT : answers_ask(&inspection->answers, frame);
	if (r < 0)
		return r;
	wake(inspection);
	return -EINPROGRESS;
}
