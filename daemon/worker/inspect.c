#include "daemon/worker/inspect.h"

#include "daemon/base/cursor.h"
#include "daemon/worker/naming.h"
#include "daemon/worker/runtimes/generations.h"
#include "daemon/worker/runtimes/inspector.h"

/* After this time a request gets no further answers, and its records no further reads. */
#define REQUEST_NS (200 * NS_PER_MS)
/* It ends before the daemon takes the worker for stalled. */
#define ROSTER_NS (4 * NS_PER_SEC)

struct inspected {
	struct tagged key;
	const struct inspector *inspector;
	struct runtime_info info;
	struct inspected_process process;
	void *state;
	int prepared;

	/* For the request that is being answered. */
	struct process_memory memory;
	const char *given_path;
	struct given_file given;
	struct buffer wanted_path;
};

static struct tagged *all_inspected;

void inspect_close(uint64_t state)
{
	struct inspected *inspected = tagged_take(&all_inspected, state);

	if (inspected)
		inspected->inspector->close(inspected->state);
	free(inspected);
}

static int find_file(void *ctx, const char *path, struct given_file *out)
{
	struct inspected *inspected = ctx;

	if (inspected->given_path && strcmp(path, inspected->given_path) == 0) {
		*out = inspected->given;
		return out->fd < 0 ? -ENOENT : 0;
	}
	if (*path != '/')
		return -ENOENT;
	return buffer_append(&inspected->wanted_path, path, strlen(path) + 1) ?: -EINPROGRESS;
}

static struct inspected *open_inspected(uint64_t id, const struct inspect_request *request)
{
	const struct runtime_reader *reader = readers_find(request->info.runtime);
	const struct inspector *inspector = reader ? reader->inspector : NULL;
	CLEANUP(freep) struct inspected *inspected = inspector ? malloc(sizeof(*inspected)) : NULL;

	if (!inspected)
		return NULL;
	*inspected = (struct inspected){.key.tag = id,
					.inspector = inspector,
					.info = request->info,
					.prepared = inspector->prepare ? -EAGAIN : 0};
	inspected->process = (struct inspected_process){reader, &inspected->info, request->bias,
							find_file, inspected};
	inspected->state = inspector->open(&inspected->process);
	if (!inspected->state)
		return NULL;
	tagged_add(&all_inspected, &inspected->key);
	return TAKE_PTR(inspected);
}

static void give_records(struct inspected *inspected, struct cursor *records, uint64_t end_ns)
{
	while (records->left && inspected->inspector->take_record) {
		struct bytes record =
			cursor_take(records, cursor_unsigned(records, sizeof(uint32_t)));

		if (now_ns() < end_ns)
			process_memory_renew(&inspected->memory);
		inspected->inspector->take_record(inspected->state, &inspected->memory.memory,
						  record);
	}
}

/* Returns -EINPROGRESS if it needs a file first. */
static int answer(struct inspected *inspected, const struct runtime_frame *frame,
		  struct buffer *out)
{
	const struct object_names *names = NULL;
	int r = inspected->inspector->name(inspected->state,
					   process_memory_renew(&inspected->memory), frame, &names);
	uint32_t kind = r < 0			     ? INSPECT_UNNAMED
			: r == INSPECTOR_MAY_IMPROVE ? INSPECT_NAMED_SO_FAR
						     : INSPECT_NAMED;

	if (r == -EINPROGRESS)
		return r;
	r = buffer_append(out, &kind, sizeof(kind));
	if (r == 0 && names)
		r = naming_append(out, names);
	object_names_unref(names);
	return r;
}

static int answer_all(struct inspected *inspected, struct bytes questions, uint64_t end_ns,
		      struct inspect_reply *reply, struct buffer *out)
{
	struct runtime_frame frame;
	int r = 0;

	for (size_t at = 0; at < questions.size && r == 0; at += sizeof(frame)) {
		if (at && (now_ns() > end_ns || out->size > INSPECT_FULL_REPLY))
			break;
		memcpy(&frame, questions.data + at, sizeof(frame));
		r = answer(inspected, &frame, out);
		reply->answer_count += r == 0;
	}
	if (r != -EINPROGRESS)
		return r;
	reply->path_size = inspected->wanted_path.size;
	return buffer_append(out, inspected->wanted_path.data, inspected->wanted_path.size);
}

/* The reply's `prepared` gets the hook's error. */
static int list_threads(struct inspected *inspected, struct inspect_reply *reply,
			struct buffer *out)
{
	struct roster roster = {out, &inspected->memory, now_ns() + ROSTER_NS, 0};
	size_t start = out->size;

	if (!inspected->inspector->list_threads)
		return -EOPNOTSUPP;
	reply->prepared = inspected->inspector->list_threads(
		inspected->state, process_memory_renew(&inspected->memory), &inspected->process,
		&roster);
	if (reply->prepared != -EINPROGRESS)
		return 0;
	out->size = start;
	reply->path_size = inspected->wanted_path.size;
	return buffer_append(out, inspected->wanted_path.data, inspected->wanted_path.size);
}

/* `input` follows the request's header. `reply` is filled, and the rest goes to `out`. */
static int inspect(struct inspected *inspected, uint32_t op, const struct inspect_request *request,
		   struct cursor *input, struct inspect_reply *reply, struct buffer *out)
{
	const struct inspector *inspector = inspected->inspector;
	struct bytes questions =
		cursor_take(input, request->question_count * sizeof(struct runtime_frame));
	struct bytes path = cursor_take(input, request->path_size);
	uint64_t end_ns = now_ns() + REQUEST_NS;
	int r = 0;

	inspected->given_path = path.size ? (const char *)path.data : NULL;
	if (inspected->prepared == -EAGAIN)
		inspected->prepared = inspector->prepare(inspected->state,
							 process_memory_renew(&inspected->memory),
							 &inspected->info);
	reply->prepared = inspected->prepared;
	if (inspected->prepared == 0 && op == WORKER_ROSTER) {
		r = list_threads(inspected, reply, out);
	} else if (inspected->prepared == 0) {
		give_records(inspected, input, end_ns);
		r = answer_all(inspected, questions, end_ns, reply, out);
	}
	buffer_release(&inspected->wanted_path);
	if (inspector->has_dropped && inspector->has_dropped(inspected->state))
		reply->flags |= INSPECT_DROPPED;
	reply->flags |= inspected->memory.gone ? INSPECT_GONE : 0;
	reply->kept_bytes = sizeof(*inspected) + inspector->size(inspected->state);
	memcpy(reply->version, inspected->info.version, sizeof(reply->version));
	memcpy(reply->data, inspected->info.data, sizeof(reply->data));
	return r;
}

int inspect_answer(const struct worker_request *request, const int fds[WORKER_FILE_COUNT],
		   struct bytes input, struct buffer *out)
{
	struct inspected *inspected = tagged_find(all_inspected, request->state);
	struct inspect_reply reply = {0};
	struct cursor rest = cursor_from(input, sizeof(struct inspect_request));
	const struct inspect_request *header = (const void *)input.data;
	int r;

	if (rest.failed)
		return -EINVAL;
	inspected = inspected ?: open_inspected(request->state, header);
	if (!inspected || buffer_append(out, &reply, sizeof(reply)) < 0)
		return -ENOMEM;
	process_memory_init(&inspected->memory, fds[WORKER_FILE_MEMORY]);
	inspected->given =
		(struct given_file){fds[WORKER_FILE_WANTED], request->expected.unsettled};
	r = inspect(inspected, request->op, header, &rest, &reply, out);
	memcpy(out->data, &reply, sizeof(reply));
	return r;
}
