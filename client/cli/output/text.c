/* For people: a heading for each event, then its frames, leaf first. */
#include <inttypes.h>

#include "client/cli/base/escape.h"
#include "client/cli/output/format.h"

static void write_frame(FILE *out, const struct stackd_frame *frame)
{
	fputs("    ", out);
	write_frame_name(out, frame, "");
	if (frame->function && frame->offset && !frame->inlined)
		fprintf(out, "+0x%" PRIx64, frame->offset);
	if (!frame->function && !frame->module)
		fprintf(out, " 0x%" PRIx64, frame->ip);
	if (frame->function && frame->module) {
		fputs(" in ", out);
		escape_text(out, last_component(frame->module), "");
	}
	write_frame_source(out, frame, "");
	if (frame->kind != STACKD_FRAME_NATIVE && frame->kind != STACKD_FRAME_GAP)
		fprintf(out, " [%s]", stackd_frame_kind_name(frame->kind));
	if (frame->inlined)
		fputs(" [inlined]", out);
	if (frame->guessed)
		fputs(" " MARK_GUESSED, out);
	fputc('\n', out);
}

void write_text_stack(FILE *out, const struct stack *stack)
{
	for (size_t i = 0; i < stack->label_count; i++) {
		fputs("  label ", out);
		write_label(out, &stack->labels[i], "");
		fputc('\n', out);
	}
	if (stack->labels_cut)
		fputs("  [labels cut]\n", out);
	for (size_t i = 0; i < stack->frame_count; i++)
		write_frame(out, stack->frames[i]);
	if (stack->end != STACKD_END_COMPLETE)
		fprintf(out, "    " MARK_INCOMPLETE "\n", stackd_end_name(stack->end));
}

static int add(struct writer *writer, const struct sample *sample)
{
	const struct stackd_event *event = sample->event;
	struct comm comm = event_comm(event);
	FILE *out = writer->out;

	fprintf(out, "%" PRIu64 ".%06" PRIu64 " ", event->time_ns / NS_PER_SEC,
		event->time_ns % NS_PER_SEC / 1000);
	escape_text(out, comm.text, "");
	fprintf(out, " pid %" PRIu32 " tid %" PRIu32 " value %" PRId64 "\n", event->pid, event->tid,
		sample->values[writer->measure->main_column]);
	if (sample->stack)
		write_text_stack(out, sample->stack);
	else if (sample->lost_events)
		fprintf(out, "    [lost: %" PRIu64 " event%s]\n", sample->lost_events,
			plural(sample->lost_events));
	else
		fputs("    [lost]\n", out);
	fputc('\n', out);
	return 0;
}

const struct format format_text = {.name = "text", .endings = {".txt"}, .add = add};
