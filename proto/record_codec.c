/*
 * Stack records: see record_codec.h. The builder lays a record out as header, strings, frames and
 * labels, so that a string's offset is final as soon as it is stored.
 */
#include "proto/record_codec.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define ALIGNMENT 8

/* A slot holds a string's offset and, above it, the number of the record that it belongs to. */
#define OFFSET_BITS 19
#define OFFSET_MASK ((1U << OFFSET_BITS) - 1)
#define STRING_SLOTS (1U << 17)

_Static_assert(RECORD_MAX_SIZE <= OFFSET_MASK + 1, "an offset fits its bits");
_Static_assert(RECORD_MAX_SIZE / (sizeof(__u32) + 1) < STRING_SLOTS,
	       "a string takes an offset and a NUL at least, so a slot is always free");

struct record_builder {
	union {
		struct record_stack stack;
		char bytes[RECORD_MAX_SIZE];
	} __attribute__((aligned(ALIGNMENT)));
	size_t strings_end;
	bool full;
	uint32_t generation; /* saves clearing `slots` for every record */
	uint32_t slots[STRING_SLOTS];
	struct record_frame frames[RECORD_MAX_SIZE / sizeof(struct record_frame)];
	struct record_label labels[RECORD_MAX_SIZE / sizeof(struct record_label)];
};

int record_builder_new(struct record_builder **out)
{
	*out = calloc(1, sizeof(**out));
	return *out ? 0 : -ENOMEM;
}

void record_builder_free(struct record_builder *builder)
{
	free(builder);
}

void record_builder_begin(struct record_builder *builder, uint32_t id, uint32_t canonical_id,
			  enum stackd_end end)
{
	builder->stack = (struct record_stack){
		.header = {.type = RECORD_STACK, .version = RECORD_VERSION},
		.id = id,
		.canonical_id = canonical_id,
		.end = end,
		.frame_size = sizeof(struct record_frame),
		.label_size = sizeof(struct record_label),
	};
	builder->strings_end = sizeof(builder->stack);
	builder->full = false;
	builder->generation += 1U << OFFSET_BITS;
	if (!builder->generation) {
		memset(builder->slots, 0, sizeof(builder->slots));
		builder->generation = 1U << OFFSET_BITS;
	}
}

static size_t string_size(const char *string)
{
	return string ? strlen(string) + 1 : 0;
}

static size_t align_up(size_t size)
{
	return (size + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
}

static bool has_room(const struct record_builder *builder, size_t more)
{
	size_t arrays = builder->stack.frame_count * sizeof(struct record_frame) +
			builder->stack.label_count * sizeof(struct record_label);

	return align_up(builder->strings_end + arrays + more) <= RECORD_MAX_SIZE;
}

/* Returns the string's offset. The caller has checked that there is room for `size` bytes. */
static uint32_t store_string(struct record_builder *builder, const char *string, size_t size)
{
	uint32_t index, offset;

	if (!string)
		return 0;
	index = XXH3_64bits(string, size) % STRING_SLOTS;
	while ((builder->slots[index] & ~OFFSET_MASK) == builder->generation) {
		offset = builder->slots[index] & OFFSET_MASK;
		if (!strcmp(builder->bytes + offset, string))
			return offset;
		index = (index + 1) % STRING_SLOTS;
	}
	offset = (uint32_t)builder->strings_end;
	memcpy(builder->bytes + offset, string, size);
	builder->strings_end += size;
	builder->slots[index] = builder->generation | offset;
	return offset;
}

void record_builder_add_refusal(struct record_builder *builder, const struct plain_refusal *refusal)
{
	size_t program = string_size(refusal->program), runtime = string_size(refusal->runtime);
	size_t version = string_size(refusal->version);
	struct record_refusal added = {.flags = refusal->suspected ? RECORD_REFUSAL_SUSPECTED : 0};

	if (!has_room(builder, sizeof(added) + program + runtime + version))
		return;
	builder->strings_end += sizeof(added);
	added.program = store_string(builder, refusal->program, program);
	added.runtime = store_string(builder, refusal->runtime, runtime);
	added.version = store_string(builder, refusal->version, version);
	memcpy(builder->bytes + sizeof(builder->stack), &added, sizeof(added));
	builder->stack.flags |= RECORD_STACK_HAS_REFUSAL;
}

bool record_builder_add_frame(struct record_builder *builder, const struct plain_frame *frame)
{
	size_t function = string_size(frame->function), module = string_size(frame->module);
	size_t build_id = string_size(frame->build_id), file = string_size(frame->file);
	struct record_frame *added;

	if (builder->full ||
	    !has_room(builder, sizeof(*added) + function + module + build_id + file)) {
		builder->full = true;
		builder->stack.end = STACKD_END_MAX_DEPTH;
		return false;
	}
	added = &builder->frames[builder->stack.frame_count++];
	added->ip = frame->ip;
	added->address = frame->address;
	added->offset = frame->offset;
	added->function = store_string(builder, frame->function, function);
	added->module = store_string(builder, frame->module, module);
	added->build_id = store_string(builder, frame->build_id, build_id);
	added->file = store_string(builder, frame->file, file);
	added->line = frame->line;
	added->kind = frame->kind;
	added->flags = frame->flags;
	return true;
}

bool record_builder_add_label(struct record_builder *builder, const char *key, const char *value)
{
	size_t key_size = string_size(key), value_size = string_size(value);
	struct record_label *added;

	if (!has_room(builder, sizeof(*added) + key_size + value_size)) {
		record_builder_cut_labels(builder);
		return false;
	}
	added = &builder->labels[builder->stack.label_count++];
	added->key = store_string(builder, key, key_size);
	added->value = store_string(builder, value, value_size);
	return true;
}

void record_builder_cut_labels(struct record_builder *builder)
{
	builder->stack.flags |= RECORD_STACK_LABELS_CUT;
}

const struct record_stack *record_builder_finish(struct record_builder *builder)
{
	struct record_stack *stack = &builder->stack;
	size_t frames_size = stack->frame_count * sizeof(struct record_frame);
	size_t labels_size = stack->label_count * sizeof(struct record_label);

	stack->frames_offset = align_up(builder->strings_end);
	stack->labels_offset = stack->frames_offset + frames_size;
	stack->header.size = stack->labels_offset + labels_size;
	/* The padding would otherwise show bytes of another session's record. */
	memset(builder->bytes + builder->strings_end, 0,
	       stack->frames_offset - builder->strings_end);
	memcpy(builder->bytes + stack->frames_offset, builder->frames, frames_size);
	memcpy(builder->bytes + stack->labels_offset, builder->labels, labels_size);
	return stack;
}

static struct record_frame raw_frame(const struct record_view *view, size_t index)
{
	struct record_frame frame;

	memcpy(&frame, view->bytes + view->stack.frames_offset + index * view->stack.frame_size,
	       sizeof(frame));
	return frame;
}

static struct record_label raw_label(const struct record_view *view, size_t index)
{
	struct record_label label;

	memcpy(&label, view->bytes + view->stack.labels_offset + index * view->stack.label_size,
	       sizeof(label));
	return label;
}

static bool array_fits(const struct record_stack *stack, uint64_t offset, uint64_t count,
		       size_t item_size, size_t known_size)
{
	return !count || (item_size >= known_size && offset >= sizeof(*stack) &&
			  offset + count * item_size <= stack->header.size);
}

/* A string ends inside the record exactly if it starts at or before the record's last NUL. */
static bool strings_fit(const struct record_view *view)
{
	const char *last_nul = memrchr(view->bytes, 0, view->stack.header.size);
	size_t last = last_nul ? (size_t)(last_nul - view->bytes) : 0;

	for (size_t i = 0; i < view->stack.frame_count; i++) {
		struct record_frame frame = raw_frame(view, i);

		if (frame.function > last || frame.module > last || frame.build_id > last ||
		    frame.file > last)
			return false;
	}
	for (size_t i = 0; i < view->stack.label_count; i++) {
		struct record_label label = raw_label(view, i);

		if (label.key > last || label.value > last)
			return false;
	}
	return view->refusal.program <= last && view->refusal.runtime <= last &&
	       view->refusal.version <= last;
}

static bool take_refusal(struct record_view *view)
{
	if (!(view->stack.flags & RECORD_STACK_HAS_REFUSAL))
		return true;
	if (view->stack.header.size < sizeof(view->stack) + sizeof(view->refusal))
		return false;
	memcpy(&view->refusal, view->bytes + sizeof(view->stack), sizeof(view->refusal));
	return view->refusal.program && view->refusal.runtime;
}

static bool header_is_valid(const struct record_stack *stack, size_t size)
{
	return stack->header.type == RECORD_STACK && stack->header.version == RECORD_VERSION &&
	       stack->header.size >= sizeof(*stack) && stack->header.size <= size &&
	       stack->header.size <= RECORD_MAX_SIZE && stack->id && stack->id <= INT32_MAX &&
	       stack->canonical_id <= INT32_MAX;
}

int record_view_init(struct record_view *view, const void *bytes, size_t size)
{
	struct record_view checked = {.bytes = bytes};
	const struct record_stack *stack = &checked.stack;

	if (size < sizeof(checked.stack))
		return -EBADMSG;
	memcpy(&checked.stack, bytes, sizeof(checked.stack));
	if (!header_is_valid(stack, size) ||
	    !array_fits(stack, stack->frames_offset, stack->frame_count, stack->frame_size,
			sizeof(struct record_frame)) ||
	    !array_fits(stack, stack->labels_offset, stack->label_count, stack->label_size,
			sizeof(struct record_label)) ||
	    !take_refusal(&checked) || !strings_fit(&checked))
		return -EBADMSG;
	*view = checked;
	return 0;
}

static const char *string_at(const struct record_view *view, uint32_t offset)
{
	return offset ? view->bytes + offset : NULL;
}

struct plain_frame record_view_frame(const struct record_view *view, size_t index)
{
	struct record_frame frame = raw_frame(view, index);

	return (struct plain_frame){
		.ip = frame.ip,
		.address = frame.address,
		.offset = frame.offset,
		.function = string_at(view, frame.function),
		.module = string_at(view, frame.module),
		.build_id = string_at(view, frame.build_id),
		.file = string_at(view, frame.file),
		.line = frame.line,
		.kind = frame.kind,
		.flags = frame.flags,
	};
}

struct plain_label record_view_label(const struct record_view *view, size_t index)
{
	struct record_label label = raw_label(view, index);

	return (struct plain_label){string_at(view, label.key), string_at(view, label.value)};
}

struct plain_refusal record_view_refusal(const struct record_view *view)
{
	const struct record_refusal *refusal = &view->refusal;

	return (struct plain_refusal){
		.program = string_at(view, refusal->program),
		.runtime = string_at(view, refusal->runtime),
		.version = string_at(view, refusal->version),
		.suspected = refusal->flags & RECORD_REFUSAL_SUSPECTED,
	};
}
