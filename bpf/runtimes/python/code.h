/* Reads a code object's name, file and lines. See Include/cpython/code.h in CPython. */
#pragma once

#include "bpf/runtimes/python/work.h"

static __always_inline void python_locate_text(struct interpreter_text *text, const __u8 *header,
					       const struct python_layout *layout, __u64 field)
{
	__u32 state;

	if (field == INTERPRETER_LINES) {
		text->encoding = INTERPRETER_BYTES;
		text->size = INTERPRETER_FIELD(__u64, header, layout->bytes_size);
		text->data = text->object + layout->bytes_data;
		return;
	}
	state = INTERPRETER_FIELD(__u32, header, layout->string_state) >> layout->string_kind_shift;
	text->encoding = state & PYTHON_STRING_KIND;
	text->size = INTERPRETER_FIELD(__u64, header, layout->string_length) * text->encoding;
	if (!(state & PYTHON_STRING_COMPACT))
		text->data = INTERPRETER_FIELD(__u64, header, layout->string_compact_data);
	else if (state & PYTHON_STRING_ASCII)
		text->data = text->object + layout->string_ascii_data;
	else
		text->data = text->object + layout->string_compact_data;
}

/* Locates and hashes a field's object. One that can't be read is absent. */
static __always_inline void python_read_text(struct python_work *work,
					     const struct python_info *info, __u64 field,
					     __u64 object)
{
	struct interpreter_text *text = &work->shared.texts[field];
	const __u8 *view;
	__u64 size, offset;

	*text = (struct interpreter_text){.object = object};
	view = interpreter_view(&work->shared, field, object, PYTHON_TEXT_VIEW);
	if (!view)
		return;
	python_locate_text(text, view, &info->layout, field);
	size = at_most(text->size, INTERPRETER_MAX_TEXT);
	offset = text->data - object;
	if (offset < PYTHON_TEXT_VIEW && offset + size <= PYTHON_TEXT_VIEW)
		view += at_most(offset, PYTHON_TEXT_VIEW);
	else
		view = interpreter_view(&work->shared, field, text->data, size);
	if (!view) {
		*text = (struct interpreter_text){.object = object};
		return;
	}
	interpreter_hash_text(&work->shared, field, (const void *)view, size);
}

/* Sets `first_line`, `copies` and `texts`. Returns whether there is a code object at `code`. */
static __always_inline bool python_read_code(struct python_work *work,
					     const struct python_info *info)
{
	const struct python_layout *layout = &info->layout;
	const __u8 *code = interpreter_view(&work->shared, INTERPRETER_KIND_CODE, work->code,
					    PYTHON_STRUCT_SIZE);
	__u64 name, file, lines;

	if (!code || INTERPRETER_FIELD(__u64, code, layout->object_type) != work->code_type)
		return false;
	work->shared.first_line = INTERPRETER_FIELD(__s32, code, layout->code_first_line);
	work->copies = INTERPRETER_FIELD(__u64, code, layout->code_copies);
	name = INTERPRETER_FIELD(__u64, code, layout->code_name);
	file = INTERPRETER_FIELD(__u64, code, layout->code_file);
	lines = INTERPRETER_FIELD(__u64, code, layout->code_lines);
	python_read_text(work, info, INTERPRETER_NAME, name);
	python_read_text(work, info, INTERPRETER_LINES, lines);
	if (file != work->shared.texts[INTERPRETER_FILE].object)
		python_read_text(work, info, INTERPRETER_FILE, file);
	return true;
}
