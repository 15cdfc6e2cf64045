/*
 * One JSON object a line. It is written directly, because json-c passes invalid UTF-8 and C1
 * controls through, and would allocate for every field of every frame.
 */
#include <inttypes.h>

#include "client/cli/base/escape.h"
#include "client/cli/output/format.h"

static void write_string(FILE *out, const char *key, const char *value)
{
	fprintf(out, ",\"%s\":", key);
	escape_json(out, value);
}

static void write_number(FILE *out, const char *key, uint64_t value, bool known)
{
	if (known)
		fprintf(out, ",\"%s\":%" PRIu64, key, value);
	else
		fprintf(out, ",\"%s\":null", key);
}

static void write_bool(FILE *out, const char *key, bool value)
{
	fprintf(out, ",\"%s\":%s", key, value ? "true" : "false");
}

static void write_frame(FILE *out, const struct stackd_frame *frame)
{
	fprintf(out, "{\"kind\":\"%s\"", stackd_frame_kind_name(frame->kind));
	write_string(out, "function", frame->function);
	write_string(out, "module", frame->module);
	write_string(out, "build_id", frame->build_id);
	write_number(out, "address", frame->address, frame->address);
	write_string(out, "file", frame->file);
	write_number(out, "line", frame->line, frame->line);
	write_bool(out, "inlined", frame->inlined);
	write_number(out, "ip", frame->ip, frame->ip);
	write_number(out, "offset", frame->offset, frame->function && frame->ip);
	write_bool(out, "guessed", frame->guessed);
	fputc('}', out);
}

void write_json_stack(FILE *out, const struct stack *stack, size_t leaf)
{
	write_number(out, "canonical_id", stack ? stack->canonical_id : 0, stack);
	write_string(out, "end", stack ? stackd_end_name(stack->end) : "lost");
	fputs(",\"labels\":{", out);
	for (size_t i = 0; stack && i < stack->label_count; i++) {
		const struct stackd_label *label = &stack->labels[i];

		fputs(i ? "," : "", out);
		escape_json(out, label->key);
		fputc(':', out);
		escape_json(out, label->value);
	}
	fputc('}', out);
	write_bool(out, "labels_cut", stack && stack->labels_cut);
	fputs(",\"frames\":[", out);
	for (size_t i = leaf; stack && i < stack->frame_count; i++) {
		fputs(i > leaf ? "," : "", out);
		write_frame(out, stack->frames[i]);
	}
	fputc(']', out);
}

void write_json_event(FILE *out, const struct stackd_event *event, int64_t value)
{
	struct comm comm = event_comm(event);

	fprintf(out, "{\"pid\":%" PRIu32 ",\"tid\":%" PRIu32, event->pid, event->tid);
	write_string(out, "comm", comm.text);
	fprintf(out, ",\"time_ns\":%" PRIu64 ",\"value\":%" PRId64 ",\"stack_id\":%d",
		event->time_ns, value, event->stack_id);
}

static void write_total(const struct writer *writer, const struct sample *sample)
{
	const struct measure *measure = writer->measure;
	FILE *out = writer->out;

	fprintf(out, "{\"pid\":%" PRIu32, sample->pid);
	if (writer->by_thread)
		write_number(out, "tid", sample->tid, true);
	write_string(out, "comm", sample->comm);
	fprintf(out, ",\"value\":%" PRId64 ",\"values\":{", sample->values[measure->main_column]);
	for (size_t i = 0; i < column_count(measure); i++)
		fprintf(out, "%s\"%s\":%" PRId64, i ? "," : "", measure->columns[i].name,
			sample->values[i]);
	fputc('}', out);
}

static int add(struct writer *writer, const struct sample *sample)
{
	FILE *out = writer->out;

	if (sample->event)
		write_json_event(out, sample->event, sample->values[writer->measure->main_column]);
	else
		write_total(writer, sample);
	if (sample->lost_events)
		write_number(out, "count", sample->lost_events, true);
	write_json_stack(out, sample->stack, sample->leaf);
	fputs("}\n", out);
	return 0;
}

const struct format format_json = {
	.name = "json",
	.endings = {".json", ".jsonl", ".ndjson"},
	.add = add,
};
