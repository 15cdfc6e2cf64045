#include <bpf/libbpf.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include "daemon/process/provisional.h"
#include "daemon/stacks/jit_rules.h"
#include "daemon/stacks/stages.h"

/* So that a flood of records doesn't keep the event loop to itself. */
#define RECORDS_PER_TURN 256
#define PAGES_PER_RECORD 16 /* most are unchanged, and take far less time than a stack */
#define DRAIN_TURNS 64
#define CATCH_UP_NS (4 * TURN_NS) /* while the ring has snapshots that have waited long */

/* How long a call may be preempted between taking its time and committing its record. */
#define HORIZON_SLACK_NS NS_PER_SEC

DEFINE_CLEANUP(struct resolver *, resolver_free)

/* A session that has closed can still have records in the ring. */
static struct id_tracker *find_session(const struct resolver *resolver, uint64_t token)
{
	struct id_tracker *tracker = resolver->sessions[token % MAX_SESSIONS];

	if (!tracker || tracker->maps->entry.token != token)
		return NULL;
	return id_tracker_is_over_limit(tracker) ? NULL : tracker;
}

static void take_stack(struct resolver *resolver, struct id_tracker *tracker,
		       const struct raw_stack *record)
{
	const struct walk_frame *frames = (const struct walk_frame *)(record + 1);
	struct walked_stack stack = {
		.tracker = tracker,
		.id = record->header.id,
		.canonical_id =
			id_tracker_register(tracker, record->header.id, record->hash, false),
		.end = record->end,
		.mode = record->mode,
		.frame_count = record->frame_count,
		.pid = record->header.pid,
		.time_ns = record->header.time_ns,
		.labels = {(const uint8_t *)(frames + record->frame_count), record->labels_size},
		.labels_cut = record->labels_cut,
	};

	naming_add(resolver, &stack, frames);
}

/* A symbol record serves all sessions, whichever session's call sent it. */
static void take_symbol_record(struct resolver *resolver, const struct raw_symbol_record *record,
			       size_t size)
{
	struct module *module = processes_module(resolver->processes, record->module);

	if (module)
		module_take_record(module, (struct bytes){(const uint8_t *)record, size});
	else if (module_is_provisional(record->module))
		provisional_take_record(resolver->processes, record, size);
}

static int on_record(void *ctx, void *data, size_t size)
{
	struct resolver *resolver = ctx;
	const struct raw_header *header = data;
	struct id_tracker *tracker = find_session(resolver, header->token);
	struct snapshot *lane = &resolver->lanes[header->lane % resolver->lane_count];

	resolver->read_until_ns = header->time_ns;
	if (header->type == RAW_PAGE) {
		uint64_t since_ns = resolver->kernel->busy_since_ns;

		/* An older one has gone through slots that are no more. */
		if (since_ns && header->time_ns >= since_ns)
			snapshot_add_page(lane, resolver->pages, data);
	} else if (header->type == RAW_VMA) {
		snapshot_add_vma(lane, data, size);
	} else if (header->type == RAW_SNAPSHOT) {
		struct snapshot snapshot = snapshot_finish(lane, data);

		deferred_add(resolver, tracker, data, size, &snapshot);
	} else if (header->type == RAW_SYMBOL_RECORD) {
		take_symbol_record(resolver, data, size);
	} else if (tracker) {
		take_stack(resolver, tracker, data);
		resolver->stacks_read++;
	}
	resolver->pages_left -= header->type == RAW_PAGE ? 1 : PAGES_PER_RECORD;
	/* libbpf stops at an error, and counts the record as read. */
	return resolver->pages_left > 0 ? 0 : -EAGAIN;
}

/* Returns whether it has emptied the ring. */
static bool consume(struct resolver *resolver)
{
	uint64_t now = now_ns();

	resolver->pages_left = RECORDS_PER_TURN * PAGES_PER_RECORD;
	resolver->stacks_read = 0;
	resolver->is_behind = false;
	if (ring_buffer__consume(resolver->ring) < 0)
		return false;
	resolver->read_until_ns = now;
	return true;
}

static int on_readable(sd_event_source *source UNUSED, int fd UNUSED, uint32_t events UNUSED,
		       void *userdata)
{
	struct resolver *resolver = userdata;
	uint64_t until_ns = now_ns() + CATCH_UP_NS;
	bool emptied;

	do
		emptied = consume(resolver);
	while (!emptied && resolver->is_behind && now_ns() < until_ns);
	batching_after_reading(resolver, resolver->stacks_read, emptied);
	return 0;
}

void resolver_drain(struct resolver *resolver)
{
	resolver->is_stopping = true;
	for (int turn = 0; turn < DRAIN_TURNS && !consume(resolver); turn++)
		continue;
	for (size_t i = 0; i < MAX_SESSIONS; i++)
		if (resolver->sessions[i])
			id_tracker_flush(resolver->sessions[i]);
}

void resolver_tick(struct resolver *resolver)
{
	jit_rules_retry(resolver->kernel->jit_rules);
}

uint64_t resolver_horizon(struct resolver *resolver)
{
	uint64_t horizon_ns;

	/* While stacks are batched, the batch timer reads the ring. */
	if (!resolver->kernel->control->gathers) {
		consume(resolver);
		batching_plan(resolver);
	}
	horizon_ns = resolver->read_until_ns - MIN(resolver->read_until_ns, HORIZON_SLACK_NS);
	if (kernel_symbols_has_history(resolver->kernel_symbols)) {
		uint64_t oldest_ns = waiting_oldest_ns(&resolver->waiting);

		kernel_symbols_forget(resolver->kernel_symbols, MIN(horizon_ns, oldest_ns));
	}
	return horizon_ns;
}

static void on_batch_due(struct timer *timer)
{
	struct resolver *resolver = CONTAINER_OF(timer, struct resolver, batch_timer);

	/* Reading advances the horizon even if the ring is empty. */
	if (resolver->kernel->control->gathers)
		consume(resolver);
	batching_plan(resolver);
}

void resolver_retry(struct resolver *resolver)
{
	batching_check(resolver);
	waiting_retry(&resolver->waiting);
}

int resolver_new(const struct processes_context *context, struct processes *processes,
		 struct resolver **out)
{
	CLEANUP(resolver_freep) struct resolver *resolver = calloc(1, sizeof(*resolver));
	size_t lanes = (size_t)context->kernel->cpus * STACKD_SLOTS_PER_CPU;
	int r;

	if (!resolver)
		return -ENOMEM;
	resolver->kernel = context->kernel;
	resolver->processes = processes;
	resolver->kernel_symbols = context->kernel_symbols;
	resolver->lanes = calloc(lanes, sizeof(*resolver->lanes));
	resolver->pages = page_store_new();
	if (!resolver->lanes || !resolver->pages)
		return -ENOMEM;
	resolver->lane_count = lanes;
	resolver->ring = ring_buffer__new(context->kernel->raw_ring_fd, on_record, resolver, NULL);
	if (!resolver->ring)
		return -errno;
	r = record_builder_new(&resolver->builder);
	if (r >= 0)
		r = waiting_init(&resolver->waiting, context->event, resolver);
	if (r >= 0)
		r = timer_init(&resolver->batch_timer, context->event, on_batch_due);
	if (r >= 0)
		r = sd_event_add_io(context->event, &resolver->source, context->kernel->raw_ring_fd,
				    EPOLLIN, on_readable, resolver);
	if (r < 0)
		return r;
	*out = TAKE_PTR(resolver);
	return 0;
}

void resolver_forget_pages(struct resolver *resolver)
{
	for (size_t i = 0; i < resolver->lane_count; i++)
		snapshot_release(&resolver->lanes[i]);
	page_store_clear(resolver->pages);
}

void resolver_free(struct resolver *resolver)
{
	if (!resolver)
		return;
	sd_event_source_disable_unref(resolver->source);
	waiting_release(&resolver->waiting);
	timer_release(&resolver->batch_timer);
	record_builder_free(resolver->builder);
	ring_buffer__free(resolver->ring);
	for (size_t i = 0; i < resolver->lane_count; i++)
		snapshot_release(&resolver->lanes[i]);
	free(resolver->lanes);
	page_store_free(resolver->pages);
	free(resolver);
}

static size_t *session_count_for(struct resolver *resolver, const struct id_tracker *tracker)
{
	return tracker->options.batched ? &resolver->batched_sessions
					: &resolver->unbatched_sessions;
}

void resolver_add_session(struct resolver *resolver, struct id_tracker *tracker)
{
	resolver->sessions[tracker->maps->index] = tracker;
	++*session_count_for(resolver, tracker);
	batching_plan(resolver);
}

void resolver_remove_session(struct resolver *resolver, struct id_tracker *tracker)
{
	resolver->sessions[tracker->maps->index] = NULL;
	--*session_count_for(resolver, tracker);
	batching_plan(resolver);
	waiting_drop(&resolver->waiting, tracker);
}

void resolver_metrics(const struct resolver *resolver, metric_fn *visit, void *ctx)
{
	visit(ctx, "waiting_stacks", resolver->waiting.count, true);
	visit(ctx, "waiting_bytes", resolver_waiting_bytes(resolver), true);
#define VISIT_END(constant, value, name, meaning) \
	visit(ctx, "end_" name, resolver->ends[value], false);
	STACKD_ENDS(VISIT_END)
#undef VISIT_END
#define VISIT_CAUSE(name, meaning)               \
	if (resolver->causes[UNREADABLE_##name]) \
		visit(ctx, "unreadable_" #name, resolver->causes[UNREADABLE_##name], false);
	UNREADABLE_CAUSES(VISIT_CAUSE)
#undef VISIT_CAUSE
}
