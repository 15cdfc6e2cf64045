#include "client/cli/output/format.h"

#include <inttypes.h>

#include "client/cli/base/escape.h"

void *writer_state(struct writer *writer, size_t size)
{
	return writer->state ?: (writer->state = calloc(1, size));
}

size_t column_count(const struct measure *measure)
{
	size_t count = 0;

	while (count < MAX_COLUMNS && measure->columns[count].name)
		count++;
	return count;
}

const char *unit_name(enum unit unit)
{
	static const char *const names[] = {
		[UNIT_COUNT] = "count",
		[UNIT_NANOSECONDS] = "nanoseconds",
		[UNIT_BYTES] = "bytes",
	};

	return names[unit];
}

void add_value(int64_t *sum, int64_t value)
{
	if (value > 0 && __builtin_add_overflow(*sum, value, sum))
		*sum = INT64_MAX;
}

void add_values(int64_t *sums, const int64_t *values, const struct measure *measure)
{
	for (size_t i = 0; i < column_count(measure); i++)
		add_value(&sums[i], values[i]);
}

char *readable(const char *text)
{
	char *plain = escaped_copy(text), *to = plain;

	if (!plain)
		return NULL;
	for (const char *from = plain; *from;) {
		const char *next = after_prefix(from, "\\x5c") ?: from + 1;

		*to++ = *from;
		from = next;
	}
	*to = '\0';
	return plain;
}

void write_readable(FILE *out, const char *text)
{
	CLEANUP(freep) char *plain = readable(text);

	if (plain)
		fputs(plain, out);
	else
		escape_text(out, text, "");
}

struct comm event_comm(const struct stackd_event *event)
{
	struct comm comm = {0};

	memcpy(comm.text, event->comm, sizeof(event->comm));
	return comm;
}

struct thread_name thread_name(const struct writer *writer, const struct sample *sample)
{
	struct thread_name name;

	snprintf(name.text, sizeof(name.text),
		 writer->by_thread && sample->tid ? "%s (%" PRIu32 ")" : "%s", sample->comm ?: "",
		 sample->tid);
	return name;
}

const struct stackd_frame *innermost_guess(const struct sample *sample)
{
	for (size_t i = sample->leaf; sample->stack && i < sample->stack->frame_count; i++)
		if (sample->stack->frames[i]->guessed)
			return sample->stack->frames[i];
	return NULL;
}

void write_frame_name(FILE *out, const struct stackd_frame *frame, const char *reserved)
{
	if (frame->function) {
		escape_text(out, frame->function, reserved);
	} else if (frame->module) {
		escape_text(out, last_component(frame->module), reserved);
		if (frame->address)
			fprintf(out, "+0x%" PRIx64, frame->address);
	} else {
		fputs("[unknown]", out);
	}
}

void write_frame_source(FILE *out, const struct stackd_frame *frame, const char *reserved)
{
	if (!frame->file)
		return;
	fputs(" (", out);
	escape_text(out, frame->file, reserved);
	if (frame->line)
		fprintf(out, ":%" PRIu32, frame->line);
	fputc(')', out);
}

void write_label(FILE *out, const struct stackd_label *label, const char *reserved)
{
	escape_text(out, label->key ?: "", reserved);
	fputc('=', out);
	escape_text(out, label->value ?: "", reserved);
}
