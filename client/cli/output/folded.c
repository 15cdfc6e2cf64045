/*
 * "root;...;leaf TOTAL" lines, as flame graph tools read them. Samples are merged by their line,
 * so stacks that differ only in process, id or call site become one.
 */
#include <inttypes.h>

#include "client/cli/output/format.h"

struct state {
	struct intern_table words; /* what stands between two semicolons */
	struct paths lines;
};

/* Of a frame, or else of a label. */
static int intern_word(struct state *state, const struct stackd_frame *frame,
		       const struct stackd_label *label)
{
	CLEANUP(freep) char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return -ENOMEM;
	if (frame) {
		write_frame_name(out, frame, ";");
		write_frame_source(out, frame, ";");
		fputs(frame->guessed ? " " MARK_GUESSED : "", out);
	} else {
		write_label(out, label, ";");
	}
	return fclose(out) ? -ENOMEM : intern_string(&state->words, text);
}

static int intern_end(struct state *state, enum stackd_end end)
{
	char text[64];

	snprintf(text, sizeof(text), MARK_INCOMPLETE, stackd_end_name(end));
	return intern_string(&state->words, text);
}

/* Returns the number of the sample's line. */
static int add_line(struct state *state, const struct writer *writer, const struct sample *sample)
{
	const struct stack *stack = sample->stack;
	struct paths *lines = &state->lines;

	paths_begin(lines);
	if (writer->by_thread && sample->tid)
		paths_step(lines, intern_word(state,
					      &(struct stackd_frame){
						      .function = thread_name(writer, sample).text},
					      NULL));
	for (size_t i = 0; stack && i < stack->label_count; i++)
		paths_step(lines, intern_word(state, NULL, &stack->labels[i]));
	if (stack && stack->end != STACKD_END_COMPLETE)
		paths_step(lines, intern_end(state, stack->end));
	if (!stack || !stack->frame_count)
		paths_step(lines, intern_string(&state->words, stack ? "[no frames]" : "[lost]"));
	for (size_t i = stack ? stack->frame_count : 0; i-- > sample->leaf;) {
		int *word = STACK_MEMO(stack, i, 0);

		*word = *word ?: intern_word(state, stack->frames[i], NULL);
		paths_step(lines, *word);
	}
	return paths_end(lines);
}

static int add(struct writer *writer, const struct sample *sample)
{
	struct state *state = writer_state(writer, sizeof(*state));
	int64_t value = sample->values[writer->measure->main_column];

	if (!state)
		return -ENOMEM;
	/* Such as a stack whose allocations have all been freed. */
	if (value <= 0 && !writer->measure->shows_zeroes)
		return 0;
	return paths_add_sums(&state->lines, add_line(state, writer, sample), &value, 1);
}

static int compare_words(const void *a, const void *b, void *words)
{
	return strcmp(intern_key(words, *(const int *)a), intern_key(words, *(const int *)b));
}

static int write_lines(FILE *out, const struct state *state)
{
	CLEANUP(freep)
	int *sorted = paths_sort(&state->lines, (struct step_order){state->words.count,
								    compare_words, &state->words});

	if (!sorted)
		return -ENOMEM;
	for (int i = 0; i < state->lines.count; i++) {
		struct path line = paths_get(&state->lines, sorted[i]);

		for (size_t at = 0; at < line.length; at++) {
			fputs(intern_key(&state->words, line.steps[at]), out);
			fputc(at + 1 < line.length ? ';' : ' ', out);
		}
		fprintf(out, "%" PRId64 "\n", paths_sums(&state->lines, sorted[i]).of[0]);
	}
	return 0;
}

static int finish(struct writer *writer)
{
	CLEANUP(freep) struct state *state = writer->state;
	int r;

	if (!state)
		return 0;
	r = write_lines(writer->out, state);
	intern_free(&state->words);
	paths_free(&state->lines);
	return r;
}

const struct format format_folded = {
	.name = "folded",
	.endings = {".folded", ".collapsed"},
	.add = add,
	.finish = finish,
};
