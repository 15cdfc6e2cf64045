#include "client/cli/output/call_tree.h"

#include <stdarg.h>

const char kind_process[] = "process", kind_label[] = "label", kind_note[] = "note";

/* A sample on its way from the root. */
struct descent {
	struct call_tree *tree;
	int error;
};

/* These two give 0 after a failure, which `error` keeps. */
static int number(struct descent *descent, const char *text)
{
	int r = intern_string(&descent->tree->strings, text);

	if (r < 0)
		descent->error = r;
	return r < 0 ? 0 : r;
}

static PRINTF(2) int number_printed(struct descent *descent, const char *format, ...)
{
	CLEANUP(freep) char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0) {
		text = NULL;
		descent->error = -ENOMEM;
	}
	va_end(arguments);
	return number(descent, text);
}

static void descend_marker(struct descent *descent, const char *kind, int name)
{
	struct call_frame frame = {.kind = kind, .name = name};

	paths_step(&descent->tree->stacks, intern(&descent->tree->frames, &frame, sizeof(frame)));
}

static int intern_frame(struct descent *descent, const struct stackd_frame *from, bool by_line)
{
	struct call_frame frame = {
		.kind = from->kind == STACKD_FRAME_GAP ? kind_note
						       : stackd_frame_kind_name(from->kind),
		.module = number(descent, from->module),
		.file = number(descent, from->file),
		.line = by_line ? from->line : 0,
	};
	int certain;

	if (from->function)
		frame.name = number(descent, from->function);
	else
		frame.name = number_printed(
			descent, "[%s]", from->module ? last_component(from->module) : "unknown");
	certain = intern(&descent->tree->frames, &frame, sizeof(frame));
	if (certain < 0 || !from->guessed)
		return certain;
	frame.is_guessed = true;
	frame.certain = certain;
	return intern(&descent->tree->frames, &frame, sizeof(frame));
}

static bool continues_unnamed_run(const struct stackd_frame *frame,
				  const struct stackd_frame *caller)
{
	return caller && !frame->function && !caller->function && frame->kind == caller->kind &&
	       frame->guessed == caller->guessed &&
	       streq(frame->module ?: "", caller->module ?: "");
}

static void descend_stack(struct descent *descent, const struct stack *stack, size_t leaf,
			  bool by_line)
{
	const struct stackd_frame *caller = NULL;

	for (size_t i = 0; i < stack->label_count; i++) {
		const struct stackd_label *label = &stack->labels[i];

		descend_marker(descent, kind_label,
			       number_printed(descent, "%s=%s", label->key, label->value));
	}
	if (stack->end != STACKD_END_COMPLETE)
		descend_marker(
			descent, kind_note,
			number_printed(descent, MARK_INCOMPLETE, stackd_end_name(stack->end)));
	else if (!stack->frame_count)
		descend_marker(descent, kind_note, number(descent, "[no frames]"));
	for (size_t i = stack->frame_count; i-- > leaf;) {
		const struct stackd_frame *frame = stack->frames[i];
		int *known = STACK_MEMO(stack, i, 0);

		if (*known <= 0)
			*known = intern_frame(descent, frame, by_line);
		if (!continues_unnamed_run(frame, caller))
			paths_step(&descent->tree->stacks, *known);
		caller = frame;
	}
}

int call_tree_number(struct call_tree *tree, const struct writer *writer,
		     const struct sample *sample)
{
	struct descent descent = {.tree = tree};

	paths_begin(&tree->stacks);
	if (sample->comm && *sample->comm)
		descend_marker(&descent, kind_process,
			       number(&descent, thread_name(writer, sample).text));
	if (sample->stack)
		descend_stack(&descent, sample->stack, sample->leaf, writer->by_line);
	else
		descend_marker(&descent, kind_note, number(&descent, "[lost]"));
	return descent.error ?: paths_end(&tree->stacks);
}

int call_tree_add(struct call_tree *tree, const struct writer *writer, const struct sample *sample)
{
	add_values(tree->totals, sample->values, writer->measure);
	return paths_add_sums(&tree->stacks, call_tree_number(tree, writer, sample), sample->values,
			      column_count(writer->measure));
}

static int compare_frames(const void *left, const void *right, void *tree)
{
	int a = *(const int *)left, b = *(const int *)right;

	return strcmp(call_tree_string(tree, call_tree_frame(tree, a)->name),
		      call_tree_string(tree, call_tree_frame(tree, b)->name))
		       ?: a - b;
}

int *call_tree_sort(const struct call_tree *tree)
{
	return paths_sort(&tree->stacks,
			  (struct step_order){tree->frames.count, compare_frames, tree});
}

void call_tree_free(struct call_tree *tree)
{
	intern_free(&tree->strings);
	intern_free(&tree->frames);
	paths_free(&tree->stacks);
}

int call_tree_writer_add(struct writer *writer, const struct sample *sample)
{
	struct call_tree *tree = writer_state(writer, sizeof(*tree));

	return tree ? call_tree_add(tree, writer, sample) : -ENOMEM;
}

int call_tree_writer_finish(struct writer *writer,
			    int (*write_tree)(const struct writer *, const struct call_tree *))
{
	CLEANUP(freep) struct call_tree *tree = writer_state(writer, sizeof(*tree));
	int r;

	if (!tree)
		return -ENOMEM;
	r = write_tree(writer, tree);
	call_tree_free(tree);
	return r;
}
