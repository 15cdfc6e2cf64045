#include "client/cli/record/sink.h"

#include <sys/param.h>

#define EACH_OUTPUT(output, sink)                     \
	for (struct output *output = (sink)->outputs; \
	     output < (sink)->outputs + (sink)->options->outputs.count; output++)

void sink_keep_error(struct sink *sink, int error)
{
	sink->error = sink->error ?: error;
}

void sink_flush(struct sink *sink)
{
	EACH_OUTPUT(output, sink)
		output_flush(output);
	brake_renew(&sink->brake, &sink->held, sink->events);
}

bool sink_has_failed(const struct sink *sink)
{
	for (size_t i = 0; i < sink->options->outputs.count; i++)
		if (!sink->outputs[i].error)
			return sink->error;
	return true;
}

/* A frame has room for one format's memos. A time line has the most samples, and so gets that. */
static void write_everywhere(struct sink *sink, const struct sample *sample)
{
	struct stack plain = sample->stack ? *sample->stack : (struct stack){0};
	struct sample without_memos = *sample;
	bool has_given = false;

	plain.memos = NULL;
	without_memos.stack = sample->stack ? &plain : NULL;
	EACH_OUTPUT(output, sink) {
		bool takes = !has_given && output->format->finish &&
			     output->format->keeps_time == sink->options->keeps_time;

		output->error = output->error ?: sink->error;
		output_add(output, takes ? sample : &without_memos);
		has_given |= takes;
	}
}

/* `wanted` is KEY=VALUE. */
static bool has_label(const struct stack *stack, const char *wanted)
{
	for (size_t i = 0; i < stack->label_count; i++) {
		const struct stackd_label *label = &stack->labels[i];
		const char *key = label->key;
		size_t length = strlen(key);

		if (!strncmp(wanted, key, length) && wanted[length] == '=' &&
		    streq(wanted + length + 1, label->value))
			return true;
	}
	return false;
}

/* A lost stack may have had the wanted labels, so it stays. */
static void add(struct sink *sink, const struct sample *sample)
{
	for (size_t i = 0; sample->stack && i < sink->options->label_filter.count; i++) {
		if (!has_label(sample->stack, sink->options->label_filter.wanted[i])) {
			sink->filtered_out = true;
			return;
		}
	}
	sink->has_samples = true;
	write_everywhere(sink, sample);
}

static bool is_tracing(const struct stackd_frame *frame)
{
	static const char *const prefixes[] = {"bpf_prog_", "bpf_trace_run", "__bpf_trace_",
					       "__traceiter_"};

	for (size_t i = 0; frame->function && i < ARRAY_SIZE(prefixes); i++)
		if (after_prefix(frame->function, prefixes[i]))
			return true;
	return false;
}

/* Found by name, since their number differs by kernel and by how many tools share the hook. */
static size_t count_tracing_frames(const struct stack *stack)
{
	size_t count = 0;

	for (size_t i = 0; i + 1 < stack->frame_count; i++) {
		const struct stackd_frame *frame = stack->frames[i];

		if (frame->kind != STACKD_FRAME_KERNEL)
			break;
		if (is_tracing(frame))
			count = i + 1;
		else if (frame->function)
			break;
	}
	return count;
}

/* Gives a stack, or NULL, and the number in the summary that counts the samples with it. */
static uint64_t *find_stack(struct sink *sink, uint64_t serial, const struct stack **stack)
{
	const struct held_id *id = held_stacks_find(&sink->held, serial);
	static const struct stack no_frames = {.end = STACKD_END_COMPLETE};

	*stack = serial == SERIAL_NO_FRAMES ? &no_frames : NULL;
	if (*stack)
		return &sink->summary.samples;
	if (!id)
		return serial ? &sink->summary.unresolved : &sink->summary.failed;
	if (id->stack != STACK_LOST)
		*stack = stack_store_get(&sink->held.store, id->stack, id->canonical_id);
	return *stack ? &sink->summary.samples : &sink->summary.with_lost_stack;
}

/* In a stream, a total stands for events that never came. */
static void add_total(struct sink *sink, const struct total_key *key, const struct total *total,
		      const struct stack *stack)
{
	struct stackd_event event = {.pid = key->pid};
	struct sample sample = {
		.stack = stack, .pid = key->pid, .tid = key->tid, .time_ns = key->time_ns};
	struct comm comm;

	sink->convert(sink->context, total, sample.values);
	if (!memcmp(sample.values, (int64_t[MAX_COLUMNS]){0}, sizeof(sample.values)))
		return;
	memcpy(event.comm, key->comm, sizeof(event.comm));
	comm = event_comm(&event);
	sample.comm = comm.text;
	if (stack && sink->measure->hides_tracing)
		sample.leaf = count_tracing_frames(stack);
	if (sink->streams) {
		event.time_ns = now_ns();
		sample.event = &event;
		sample.lost_events = total->samples;
	}
	add(sink, &sample);
}

void sink_add_total(struct sink *sink, const struct total_key *key, const struct total *total)
{
	const struct stack *stack;

	*find_stack(sink, key->serial, &stack) += total->samples;
	add_total(sink, key, total, stack);
}

static void add_lost_events(struct sink *sink, uint64_t count)
{
	sink->events += count;
	add_total(sink, &(struct total_key){0}, &(struct total){.samples = count}, NULL);
}

void sink_add_rest(struct sink *sink, const struct totals_state *state)
{
	uint64_t missing = state->events - MIN(sink->events, state->events);

	distinct_free(&sink->summary.identities);
	sink->summary.without_room = state->without_room.samples;
	add_total(sink, &(struct total_key){0}, &state->without_room, NULL);
	sink->summary.unresolved += missing;
	add_lost_events(sink, missing);
}

static void on_stack(void *context, const struct stackd_stack *stack)
{
	struct sink *sink = context;
	uint64_t identity;

	sink_keep_error(sink, held_stacks_add(&sink->held, stack->id, stack, &identity)
				      ?: summary_add_stack(&sink->summary, stack, identity));
	unnamed_add(&sink->unnamed, stack);
	refusals_add(&sink->refusals, stack);
	brake_note_depth(&sink->brake, stack->frame_count);
	brake_renew(&sink->brake, &sink->held, sink->events);
}

static void on_loss(void *context, const struct stackd_loss *loss)
{
	struct sink *sink = context;

	summary_add_loss(&sink->summary, loss);
	if (loss->kind == STACKD_LOST_EVENTS)
		add_lost_events(sink, loss->count);
	for (int i = 0; loss->kind == STACKD_LOST_STACKS && (uint64_t)i < loss->count; i++)
		sink_keep_error(sink, held_stacks_add(&sink->held, loss->first_id + i, NULL, NULL));
}

static void on_event(void *context, const struct stackd_event *event)
{
	struct sink *sink = context;
	uint64_t serial = serial_of_id(event->stack_id, sink->held.newest_serial);
	struct comm comm = event_comm(event);
	struct sample sample = {.event = event,
				.values = {1},
				.pid = event->pid,
				.tid = event->tid,
				.time_ns = event->time_ns,
				.comm = comm.text};

	sample.values[sink->measure->main_column] = (int64_t)event->value;
	++*find_stack(sink, serial, &sample.stack);
	add(sink, &sample);
	sink->last_event_ns = event->time_ns;
	sink->events++;
	brake_renew(&sink->brake, &sink->held, sink->events);
}

void sink_subscribe(struct sink *sink, struct stackd_opts *opts)
{
	opts->ctx = sink;
	opts->on_stack = on_stack;
	opts->no_lookup = true;
	opts->on_loss = on_loss;
	opts->on_event = sink->streams ? on_event : NULL;
}

int sink_prepare(struct sink *sink)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < sink->options->outputs.count; i++)
		r = output_open(&sink->outputs[i], sink->options->outputs.all[i], sink->streams);
	return r;
}

int sink_open(struct sink *sink, struct stackd *session, struct main_program program)
{
	const struct record_options *options = sink->options;
	struct writer writer = {.measure = sink->measure,
				.by_line = options->lines,
				.by_thread = options->threads,
				.program = program};
	int r = 0;

	sink->held.session = session;
	sink->held.max_stacks = options->max_stacks;
	EACH_OUTPUT(output, sink)
		r = r ?: output_begin(output, &writer);
	brake_renew(&sink->brake, &sink->held, 0);
	return r;
}

void sink_start_clock(struct sink *sink)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	sink->started_ns = now_ns();
	EACH_OUTPUT(output, sink) {
		output->writer.start_ns = (uint64_t)now.tv_sec * NS_PER_SEC + (uint64_t)now.tv_nsec;
		output->writer.started_ns = sink->started_ns;
	}
}

/* A sample counts as not written if any output lacks it. */
int sink_close(struct sink *sink)
{
	uint64_t unwritten = 0;
	int r = 0;

	held_stacks_free(&sink->held);
	EACH_OUTPUT(output, sink) {
		r = output_finish(output, sink->duration_ns, sink->error) ?: r;
		unwritten =
			MAX(unwritten, output->error && !output->file.streams ? UINT64_MAX
									      : output->unwritten);
	}
	sink->summary.unwritten = MIN(unwritten, sink->summary.samples);
	sink->summary.samples -= sink->summary.unwritten;
	sink_free(sink);
	return r;
}

void sink_free(struct sink *sink)
{
	EACH_OUTPUT(output, sink)
		output_close(output);
	distinct_free(&sink->summary.identities);
	held_stacks_free(&sink->held);
}
