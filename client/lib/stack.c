/* Resolved stacks: see stack.h. The frames are followed by the labels and then by the strings. */
#include "client/lib/stack.h"

#include <stdatomic.h>

struct stack {
	struct stackd_stack public;
	atomic_size_t references;
	struct stackd_refusal refusal;
	struct stackd_label *labels;
	struct stackd_frame frames[];
};

/* A record's strings, from the first of them to the record's end, and where their copy is. */
struct strings {
	const char *first;
	char *copy;
};

static struct stack *stack_of(const struct stackd_stack *stack)
{
	return (struct stack *)stack;
}

static void strings_include(struct strings *strings, const char *string)
{
	if (string && string < strings->first)
		strings->first = string;
}

static struct strings find_strings(const struct record_view *view)
{
	struct strings strings = {.first = view->bytes + view->stack.header.size};
	struct plain_refusal refusal = record_view_refusal(view);

	strings_include(&strings, refusal.program);
	strings_include(&strings, refusal.runtime);
	strings_include(&strings, refusal.version);
	for (size_t i = 0; i < view->stack.frame_count; i++) {
		struct plain_frame frame = record_view_frame(view, i);

		strings_include(&strings, frame.function);
		strings_include(&strings, frame.module);
		strings_include(&strings, frame.build_id);
		strings_include(&strings, frame.file);
	}
	for (size_t i = 0; i < view->stack.label_count; i++) {
		struct plain_label label = record_view_label(view, i);

		strings_include(&strings, label.key);
		strings_include(&strings, label.value);
	}
	return strings;
}

static const char *copy_of(const struct strings *strings, const char *string)
{
	return string ? strings->copy + (string - strings->first) : NULL;
}

static struct stackd_frame copy_frame(const struct strings *strings, struct plain_frame frame)
{
	return (struct stackd_frame){
		.kind = frame.kind,
		.inlined = frame.flags & RECORD_FRAME_INLINED,
		.guessed = frame.flags & RECORD_FRAME_GUESSED,
		.word = frame.flags >> RECORD_FRAME_WORD_SHIFT,
		.line = frame.line,
		.ip = frame.ip,
		.address = frame.address,
		.offset = frame.offset,
		.function = copy_of(strings, frame.function),
		.module = copy_of(strings, frame.module),
		.build_id = copy_of(strings, frame.build_id),
		.file = copy_of(strings, frame.file),
	};
}

static struct stackd_refusal copy_refusal(const struct strings *strings,
					  struct plain_refusal refusal)
{
	return (struct stackd_refusal){
		.program = copy_of(strings, refusal.program),
		.runtime = copy_of(strings, refusal.runtime),
		.version = copy_of(strings, refusal.version),
		.suspected = refusal.suspected,
	};
}

const struct stackd_stack *stack_from_record(const struct record_view *view)
{
	const struct record_stack *record = &view->stack;
	struct strings strings = find_strings(view);
	size_t strings_size = view->bytes + record->header.size - strings.first;
	struct stack *stack =
		malloc(sizeof(*stack) + record->frame_count * sizeof(struct stackd_frame) +
		       record->label_count * sizeof(struct stackd_label) + strings_size);

	if (!stack)
		return NULL;
	stack->public = (struct stackd_stack){
		.id = (int)record->id,
		.canonical_id = (int)(record->canonical_id ? record->canonical_id : record->id),
		.end = record->end,
		.labels_cut = record->flags & RECORD_STACK_LABELS_CUT,
		.frame_count = record->frame_count,
		.label_count = record->label_count,
	};
	atomic_init(&stack->references, 1);
	stack->labels = (struct stackd_label *)(stack->frames + record->frame_count);
	strings.copy = (char *)(stack->labels + record->label_count);
	memcpy(strings.copy, strings.first, strings_size);

	stack->refusal = copy_refusal(&strings, record_view_refusal(view));
	for (size_t i = 0; i < record->frame_count; i++)
		stack->frames[i] = copy_frame(&strings, record_view_frame(view, i));
	for (size_t i = 0; i < record->label_count; i++) {
		struct plain_label label = record_view_label(view, i);

		stack->labels[i].key = copy_of(&strings, label.key);
		stack->labels[i].value = copy_of(&strings, label.value);
	}
	return &stack->public;
}

size_t stack_find_word(const struct stackd_stack *stack, uint32_t word)
{
	size_t low = 0, high = stack->frame_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (stack_of(stack)->frames[middle].word < word)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct stackd_stack *stackd_stack_get(const struct stackd_stack *stack)
{
	if (stack)
		atomic_fetch_add(&stack_of(stack)->references, 1);
	return stack;
}

void stackd_stack_put(const struct stackd_stack *stack)
{
	if (stack && atomic_fetch_sub(&stack_of(stack)->references, 1) == 1)
		free(stack_of(stack));
}

const struct stackd_frame *stackd_stack_frame(const struct stackd_stack *stack, size_t index)
{
	return stack && index < stack->frame_count ? &stack_of(stack)->frames[index] : NULL;
}

const struct stackd_label *stackd_stack_label(const struct stackd_stack *stack, size_t index)
{
	return stack && index < stack->label_count ? &stack_of(stack)->labels[index] : NULL;
}

const struct stackd_refusal *stackd_stack_refusal(const struct stackd_stack *stack)
{
	return stack && stack_of(stack)->refusal.program ? &stack_of(stack)->refusal : NULL;
}
