/*
 * "root;...;leaf TOTAL" lines, as flame graph tools read them. Samples are merged by their line,
 * so stacks that differ only in process, id or call site become one.
 */
#include <inttypes.h>
#include <uthash.h>

#include "client/cli/output/format.h"

struct line {
	char *text;
	uint64_t total;
	UT_hash_handle hh;
};

static void write_stack(FILE *out, const struct stackd_stack *stack, size_t leaf)
{
	for (size_t i = 0; i < stack->label_count; i++) {
		write_label(out, stackd_stack_label(stack, i), ";");
		fputc(';', out);
	}
	if (!stack->frame_count)
		fputs("[no frames]", out);
	for (size_t i = stack->frame_count; i-- > leaf;) {
		const struct stackd_frame *frame = stackd_stack_frame(stack, i);

		write_frame_name(out, frame, ";");
		write_frame_source(out, frame, ";");
		fputs(i > leaf ? ";" : "", out);
	}
}

static char *fold(const struct stackd_stack *stack, size_t leaf)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	if (stack)
		write_stack(out, stack, leaf);
	else
		fputs("[lost]", out);
	if (fclose(out) == 0)
		return text;
	free(text);
	return NULL;
}

static int add(struct writer *writer, const struct sample *sample)
{
	CLEANUP(freep) char *text = NULL;
	int64_t value = sample->values[writer->measure->main_column];
	struct line *lines = writer->state;
	struct line *line;

	/* Such as a stack whose allocations have all been freed. */
	if (!sample->event && value <= 0)
		return 0;
	text = fold(sample->stack, sample->leaf);
	if (!text)
		return -ENOMEM;
	HASH_FIND_STR(lines, text, line);
	if (!line) {
		line = calloc(1, sizeof(*line));
		if (!line)
			return -ENOMEM;
		line->text = text;
		text = NULL;
		HASH_ADD_KEYPTR(hh, lines, line->text, strlen(line->text), line);
		writer->state = lines;
	}
	/* A negative value is an error code, not an amount. */
	if (value > 0 && __builtin_add_overflow(line->total, value, &line->total))
		line->total = UINT64_MAX;
	return 0;
}

static int compare_lines(const struct line *a, const struct line *b)
{
	return strcmp(a->text, b->text);
}

static int finish(struct writer *writer)
{
	struct line *lines = writer->state;
	struct line *line, *next;

	HASH_SORT(lines, compare_lines);
	line = lines;
	HASH_CLEAR(hh, lines);
	for (; line; line = next) {
		next = line->hh.next;
		fprintf(writer->out, "%s %" PRIu64 "\n", line->text, line->total);
		free(line->text);
		free(line);
	}
	writer->state = NULL;
	return 0;
}

const struct format format_folded = {
	.name = "folded",
	.endings = {".folded", ".collapsed"},
	.add = add,
	.finish = finish,
};
