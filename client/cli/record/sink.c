#include "client/cli/record/sink.h"

#include <stdio_ext.h>

#include "client/cli/base/message.h"

/* Writes end between samples, so that the command's own output doesn't land inside one. */
#define BUFFER_SIZE MIB
#define FLUSH_SIZE (32 * KIB)

static void keep_error(struct sink *sink, int error)
{
	sink->error = sink->error ?: error;
}

void sink_flush(struct sink *sink)
{
	if (fflush(sink->writer.out) || ferror(sink->writer.out))
		keep_error(sink, errno ? -errno : -EIO);
}

void sink_add(struct sink *sink, const struct sample *sample)
{
	if (sink->error || !label_filter_passes(&sink->options->label_filter, sample->stack))
		return;
	keep_error(sink, sink->options->format->add(&sink->writer, sample));
	if (__fpending(sink->writer.out) >= FLUSH_SIZE)
		sink_flush(sink);
}

static void count_stack(void *context, const struct stackd_stack *stack)
{
	struct sink *sink = context;

	summary_add_stack(&sink->summary, stack);
}

static void count_loss(void *context, const struct stackd_loss *loss)
{
	struct sink *sink = context;

	summary_add_loss(&sink->summary, loss);
}

static void hold_stack(void *context, const struct stackd_stack *stack)
{
	struct sink *sink = context;

	count_stack(sink, stack);
	keep_error(sink, held_stacks_add(&sink->held, stack));
}

static void write_event(void *context, const struct stackd_event *event)
{
	struct sink *sink = context;
	struct comm comm = event_comm(event);
	struct sample sample = {
		.event = event,
		.stack = held_stacks_find(&sink->held, event),
		.values = {1},
		.pid = event->pid,
		.comm = comm.text,
	};

	sample.values[sink->writer.measure->main_column] = (int64_t)event->value;
	sink->summary.samples++;
	sink_add(sink, &sample);
}

void sink_subscribe(struct sink *sink, const struct measure *measure, struct stackd_opts *opts,
		    bool streams)
{
	sink->writer.measure = measure;
	opts->ctx = sink;
	opts->on_stack = streams ? hold_stack : count_stack;
	opts->on_loss = count_loss;
	opts->on_event = streams ? write_event : NULL;
}

int sink_open(struct sink *sink, const struct record_options *options, struct stackd *session)
{
	static char buffer[BUFFER_SIZE];

	sink->options = options;
	sink->writer.by_line = options->lines;
	sink->held.session = session;
	sink->held.max_stacks = options->max_stacks;
	sink->writer.out = options->output ? fopen(options->output, "we") : stdout;
	if (!sink->writer.out)
		return fail_errno("can't write to %s: %m", options->output);
	setvbuf(sink->writer.out, buffer, _IOFBF, sizeof(buffer));
	return 0;
}

void sink_start_clock(struct sink *sink)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	sink->writer.start_ns = (uint64_t)now.tv_sec * NS_PER_SEC + (uint64_t)now.tv_nsec;
	sink->started_ns = now_ns();
}

void sink_stop_clock(struct sink *sink)
{
	sink->writer.duration_ns = now_ns() - sink->started_ns;
}

int sink_close(struct sink *sink)
{
	if (!sink->writer.out)
		return 0;
	if (sink->options->format->finish)
		keep_error(sink, sink->options->format->finish(&sink->writer));
	sink_flush(sink);
	if (sink->writer.out != stdout && fclose(sink->writer.out))
		keep_error(sink, -errno);
	sink->writer.out = NULL;
	held_stacks_free(&sink->held);
	if (!sink->error || sink->error == -EPIPE)
		return 0;
	return fail(sink->error, "can't write to %s: %s",
		    sink->options->output ?: "standard output", strerror(-sink->error));
}
