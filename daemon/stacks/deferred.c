/* Finishes the walks that BPF handed over. Each waits until the code on its stack is indexed. */
#include "daemon/process/provisional.h"
#include "daemon/stacks/jit_walk.h"
#include "daemon/stacks/stages.h"

struct deferred_walk {
	struct waiter waiter;
	struct id_tracker *tracker;
	struct raw_snapshot record;
	struct snapshot snapshot;
	struct image *image;
	struct jit_walk jit;
	size_t bytes;

	/* The lookup that was pending. It is retried alone before the whole walk is repeated. */
	bool blocked;
	bool blocked_on_full;
	uint64_t blocked_pc;

	size_t rest_size;
	_Alignas(8) uint8_t rest[]; /* what follows `record` */
};

static int find_code(void *ctx, uint64_t pc, bool want_full, struct host_code *out)
{
	struct deferred_walk *deferred = ctx;
	int found = deferred->image
			    ? image_find_code(deferred->image, &deferred->snapshot.vmas, pc,
					      deferred->record.header.time_ns, want_full, out)
			    : STACKD_END_PROCESS_UNKNOWN;

	deferred->blocked = found == HOST_CODE_PENDING;
	deferred->blocked_on_full = want_full;
	deferred->blocked_pc = pc;
	return found;
}

static int find_jit_rule(const struct host_source *source, struct walk *walk, struct jit_rule *out)
{
	struct deferred_walk *deferred = source->ctx;

	return jit_walk_find(&deferred->jit, walk, source, out);
}

/* See struct raw_snapshot. Returns the size of both parts. */
static size_t unpack_start(const uint8_t *parts, struct walk_start *start)
{
	uint8_t *second = (uint8_t *)start + RAW_START_SPLIT;
	size_t size;

	memcpy(start, parts, raw_start_first_size(0));
	size = raw_start_first_size(start->return_count);
	memcpy(start, parts, size);
	memcpy(second, parts + size, raw_start_second_size(0));
	memcpy(second, parts + size, raw_start_second_size(start->kernel_count));
	return size + raw_start_second_size(start->kernel_count);
}

static void unpack(struct resolver *resolver, struct deferred_walk *deferred,
		   struct host_source *source)
{
	size_t at = unpack_start(deferred->rest, &resolver->walk.start);
	struct capture *capture = &resolver->capture;

	capture->labels_size = 0;
	capture->labels_cut = false;
	if (at == deferred->rest_size)
		return;
	memcpy(capture, deferred->rest + at, offsetof(struct capture, frames));
	at += offsetof(struct capture, frames);
	memcpy(capture->frames, deferred->rest + at,
	       capture->frame_count * sizeof(struct walk_frame));
	at += capture->frame_count * sizeof(struct walk_frame);
	source->capture = capture;
	source->ahead = (struct walk_frame *)(deferred->rest + at);
	source->ahead_count = (deferred->rest_size - at) / sizeof(struct walk_frame);
}

/* Returns false if it must wait. */
static bool try_walk(struct resolver *resolver, struct deferred_walk *deferred)
{
	const struct session_entry *session = &deferred->tracker->maps->entry;
	struct host_source source = {.memory = {snapshot_read, &deferred->snapshot},
				     .find = find_code,
				     .find_jit_rule = find_jit_rule,
				     .ctx = deferred};
	struct walk *walk = &resolver->walk;
	struct host_code code;
	int r = deferred->image ? image_prepare(deferred->image) : 0;

	if (r == -EINPROGRESS || jit_walk_must_wait(&deferred->jit) ||
	    (deferred->blocked && find_code(deferred, deferred->blocked_pc,
					    deferred->blocked_on_full, &code) == HOST_CODE_PENDING))
		return false;
	memcpy(walk->limits.key, session->key, sizeof(session->key));
	walk->limits.max_depth = deferred->record.max_depth;
	walk->limits.mode = deferred->record.mode;
	walk->limits.skip = deferred->record.skip;
	unpack(resolver, deferred, &source);
	if (r == -EPERM) {
		resolver->capture.labels_size = resolver->capture.labels_cut = 0;
		host_walk_kernel_only(walk, STACKD_END_EXCLUDED);
	} else if (!provisional_bind(deferred->image, &source, &walk->start) ||
		   !host_walk(walk, &source)) {
		return false;
	}
	if (walk->end == STACKD_END_STACK_UNREADABLE && deferred->snapshot.read_beyond)
		walk->end = STACKD_END_SNAPSHOT_TRUNCATED;
	return true;
}

static bool try_finish(struct resolver *resolver, struct deferred_walk *deferred)
{
	const struct raw_header *header = &deferred->record.header;
	const struct walk *walk = &resolver->walk;
	bool has_finished = try_walk(resolver, deferred);
	struct walked_stack stack;

	jit_walk_end(&deferred->jit, has_finished);
	if (!has_finished)
		return false;
	stack = (struct walked_stack){
		.tracker = deferred->tracker,
		.id = header->id,
		.canonical_id =
			id_tracker_register(deferred->tracker, header->id, walk->hash, true),
		.end = walk->end,
		.mode = walk->limits.mode,
		.frame_count = walk->frame_count,
		.pid = header->pid,
		.time_ns = header->time_ns,
	};
	if (walk->end != STACKD_END_EXCLUDED) {
		stack.labels =
			(struct bytes){resolver->capture.labels, resolver->capture.labels_size};
		stack.labels_cut = resolver->capture.labels_cut;
	}
	naming_add(resolver, &stack, walk->frames);
	return true;
}

static void uncharge(struct resolver *resolver, const struct raw_snapshot *record)
{
	struct activity *activity = kernel_activity(resolver->kernel, record->header.pid);

	__atomic_fetch_sub(&activity->snapshot_bytes, record->bytes, __ATOMIC_RELAXED);
}

static void deferred_free(struct resolver *resolver, struct deferred_walk *deferred)
{
	waiting_remove(&resolver->waiting, deferred->tracker, &deferred->waiter);
	resolver->waiting_bytes -= deferred->bytes;
	uncharge(resolver, &deferred->record);
	jit_walk_release(&deferred->jit);
	image_end_walk(deferred->image);
	snapshot_release(&deferred->snapshot);
	free(deferred);
}

static void drop(struct resolver *resolver, struct waiter *waiter)
{
	deferred_free(resolver, CONTAINER_OF(waiter, struct deferred_walk, waiter));
}

static void retry(struct resolver *resolver, struct waiter *waiter)
{
	if (try_finish(resolver, CONTAINER_OF(waiter, struct deferred_walk, waiter)))
		drop(resolver, waiter);
}

/*
 * Taking a snapshot from the ring is twenty times as quick as walking it, and the ring is small.
 * So a daemon that has fallen behind empties the ring first.
 */
static bool put_off(struct resolver *resolver, const struct deferred_walk *deferred)
{
	size_t bytes = resolver_waiting_bytes(resolver);

	if (resolver->is_stopping || now_ns() < deferred->record.header.time_ns + TURN_NS ||
	    bytes > RESOLVER_MAX_WAITING / 2 ||
	    !memory_cap_allows(MEMORY_FOR_PUTTING_OFF, bytes, deferred->bytes))
		return false;
	if (!resolver->is_behind)
		waiting_retry(&resolver->waiting);
	resolver->is_behind = true;
	return true;
}

void deferred_add(struct resolver *resolver, struct id_tracker *tracker,
		  const struct raw_snapshot *record, size_t size, struct snapshot *snapshot)
{
	size_t rest_size = size - sizeof(*record);
	struct deferred_walk *deferred =
		tracker && !snapshot->damaged ? malloc(sizeof(*deferred) + rest_size) : NULL;

	if (!deferred) {
		if (tracker)
			id_tracker_lose(tracker, record->header.id);
		uncharge(resolver, record);
		snapshot_release(snapshot);
		return;
	}
	*deferred = (struct deferred_walk){
		.waiter = {.time_ns = record->header.time_ns, .retry = retry, .drop = drop},
		.tracker = tracker,
		.record = *record,
		.snapshot = *snapshot,
		.image = processes_begin_walk(resolver->processes, record->header.pid,
					      record->header.time_ns),
		.jit = {.processes = resolver->processes,
			.rules = resolver->kernel->jit_rules,
			.snapshot = &deferred->snapshot,
			.wanted_pc = record->jit_pc,
			.wanted_module = record->jit_module},
		.bytes = sizeof(*deferred) + rest_size + snapshot_bytes(snapshot),
		.rest_size = rest_size,
	};
	deferred->jit.image = deferred->image;
	memcpy(deferred->rest, record + 1, rest_size);
	if (deferred->image)
		image_take_snapshot_vmas(deferred->image, &snapshot->vmas, record->header.time_ns);
	waiting_add(&resolver->waiting, tracker, &deferred->waiter);
	resolver->waiting_bytes += deferred->bytes;
	if (put_off(resolver, deferred))
		return;
	if (try_finish(resolver, deferred)) {
		deferred_free(resolver, deferred);
	} else if (!resolver_can_keep(resolver, deferred->bytes)) {
		id_tracker_lose(tracker, record->header.id);
		deferred_free(resolver, deferred);
	}
}
