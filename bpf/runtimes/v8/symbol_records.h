/* Sends the symbol records of a script, a function or a piece of code, once for each tag. */
#pragma once

#include "bpf/runtimes/v8/tasks.h"

/* From this many on, the names of a scope's variables are in one table. */
#define V8_MAX_INLINED_LOCALS 75

#define V8_WEAK_BIT 2
#define V8_MAX_LITERALS 2048
#define V8_TAG_SIZE 8ULL

/*
 * A function's scope has its name after the variables, and the inferred name two slots later. The
 * position, which goes to the record's `start`, follows that unless there is room for it before the
 * variables. See src/objects/scope-info.tq in V8.
 */
static __always_inline __u64 v8_function_name(struct v8_work *v8)
{
	__u64 holder = v8_word(v8, V8_VIEW_SHARED, v8->layout.shared_name), locals, at, name;
	__u64 position = v8->layout.scope_local_count + V8_WORD;

	v8->task.record.start = -1;
	if (v8_load(v8, V8_VIEW_OTHER, holder) != v8->layout.scope_type)
		return holder;
	locals = v8_integer(v8, V8_VIEW_OTHER, v8->layout.scope_local_count);
	at = v8->layout.scope_locals +
	     V8_WORD * (locals + (locals < V8_MAX_INLINED_LOCALS ? locals : 1));
	position = position < v8->layout.scope_locals ? position : at + 3ULL * V8_WORD;
	v8->task.record.start = (__s32)(v8_field(holder, position) >> V8_SMALL_INTEGER_SHIFT);
	name = v8_field(holder, at);
	return v8_load_string(v8, name) ? name : v8_field(holder, at + 2ULL * V8_WORD);
}

/* Adds the tasks for the function that was identified last. */
GLOBAL_SUBPROG int v8_add_function(struct v8_work *v8)
{
	__u64 name;

	if (!v8 || v8_was_sent(v8, v8->function_tag, false))
		return 0;
	name = v8_function_name(v8);
	v8->task.record.parent = v8->script_tag;
	v8->task.record.anonymous = !v8_load_string(v8, name);
	v8_add_head(v8, v8->function_tag, V8_FUNCTION);
	v8_add_string(v8, V8_NAME, name);
	if (!v8->script_tag || v8_was_sent(v8, v8->script_tag, false))
		return 0;
	v8->task.record.start = (__s32)v8_integer(v8, V8_VIEW_SCRIPT, v8->layout.script_first_line);
	v8_add_head(v8, v8->script_tag, V8_SCRIPT);
	v8_add_string(v8, V8_NAME, v8_word(v8, V8_VIEW_SCRIPT, v8->layout.script_name));
	v8_add_string(v8, V8_SOURCE, v8_word(v8, V8_VIEW_SCRIPT, v8->layout.script_source));
	return 0;
}

/* The first of optimised code's literals are the functions that it has inlined. */
static __always_inline void v8_open_literal(struct v8_work *v8)
{
	struct v8_symbol_record *record = &v8->task.record;
	__u64 literals = v8->task.object;
	__u64 shared = v8_field(literals, V8_ARRAY_DATA + record->offset / V8_TAG_SIZE * V8_WORD);

	record->offset += V8_TAG_SIZE;
	if (record->offset < record->count)
		v8_add_task(v8, V8_SEND_LITERALS, literals);
	record->offset -= V8_TAG_SIZE;
	v8_add_task(v8, V8_SEND_INLINED, shared & ~(__u64)V8_WEAK_BIT);
}

static __always_inline void v8_add_translations(struct v8_work *v8)
{
	v8_add_bytes(v8, V8_SAFEPOINTS, v8->code);
	v8_add_bytes(v8, V8_EXITS, v8_word(v8, V8_VIEW_CODE, v8->layout.code_data));
	v8_add_bytes(v8, V8_TRANSLATIONS, v8_word(v8, V8_VIEW_DATA, V8_ARRAY_DATA));
}

/* No position tells of an inlined builtin, but a translation has it among the later literals. */
static __always_inline void v8_add_builtins(struct v8_work *v8, bool translations_added)
{
	__u64 literals = v8_word(v8, V8_VIEW_DATA, v8->layout.data_literals);

	v8_begin_field(v8, V8_BUILTINS, 0);
	v8->task.from = v8_integer(v8, V8_VIEW_DATA, v8->layout.data_inlined_count);
	v8->task.literal_count = v8_array_length(v8, literals);
	v8->task.translated = translations_added;
	if (v8->task.from < v8->task.literal_count && v8->task.literal_count <= V8_MAX_LITERALS)
		v8_add_task(v8, V8_SEND_BUILTINS, literals);
}

/* Looks at one literal. The field's total is what has been found so far. */
static __always_inline bool v8_send_builtin(struct v8_work *v8, struct collection *collection)
{
	struct v8_symbol_record *record = (struct v8_symbol_record *)collection->record.data,
				*rest = &v8->task.record;
	__u64 literals = v8->task.object, index = v8->task.from++;
	__u64 shared = v8_field(literals, V8_ARRAY_DATA + index * V8_WORD) & ~(__u64)V8_WEAK_BIT;
	bool found;

	/* Maglev lists the builtin as a function object. */
	if (v8_is_maglev_code(v8) && v8_is_object(shared))
		shared = v8_field(shared, v8->layout.function_shared);
	found = v8_identify(v8, shared) && !v8->script_tag;
	if (found) {
		rest->offset = rest->total;
		rest->count = sizeof(struct v8_builtin);
		rest->total += sizeof(struct v8_builtin);
	}
	*record = *rest;
	if (v8->task.from < v8->task.literal_count)
		v8_add_task(v8, V8_SEND_BUILTINS, literals);
	if (!found)
		return true;
	if (!record->offset && !v8->task.translated)
		v8_add_translations(v8);
	v8_add_function(v8);
	*(struct v8_builtin *)(record + 1) = (struct v8_builtin){index, v8->function_tag};
	return collect_send_record(collection, sizeof(*record) + sizeof(struct v8_builtin));
}

/* The field starts with the literals, which take `count`. */
static __always_inline void v8_add_inlined(struct v8_work *v8, bool unmapped)
{
	__u32 size = v8_integer(v8, V8_VIEW_DATA, v8->layout.data_inlined_count) * V8_TAG_SIZE;

	if (size > V8_MAX_INLINED * V8_TAG_SIZE)
		return;
	v8_begin_field(v8, V8_INLINED, size + unmapped * V8_TAG_SIZE);
	v8->task.record.count = v8->task.record.offset = size;
	if (unmapped)
		v8_add_task(v8, V8_SEND_INLINED, v8->shared);
	v8->task.record.offset = 0;
	if (size)
		v8_add_task(v8, V8_SEND_LITERALS,
			    v8_word(v8, V8_VIEW_DATA, v8->layout.data_literals));
}

/* Adds the tasks for the bytecode, or the code, that was loaded last, and for their function. */
GLOBAL_SUBPROG int v8_add_code(struct v8_work *v8, __u64 tag, __u64 kind)
{
	__u64 table;

	if (!v8)
		return 0;
	table = v8_word(v8, V8_VIEW_CODE, v8->layout.code_positions);
	v8->task.record.parent = v8->function_tag;
	v8->task.record.maglev = v8_is_maglev_code(v8);
	v8->task.record.code_size = kind >= V8_OPTIMISED
					    ? v8_half(v8, V8_VIEW_CODE, v8->layout.code_size)
					    : v8_integer(v8, V8_VIEW_BYTECODE, V8_ARRAY_LENGTH);
	v8_add_head(v8, tag, kind);
	if (kind == V8_UNMAPPED) {
		v8_add_translations(v8);
	} else if (kind == V8_OPTIMISED) {
		v8_add_bytes(v8, V8_POSITIONS, table);
		v8_add_bytes(v8, V8_INLININGS,
			     v8_word(v8, V8_VIEW_DATA, v8->layout.data_inlinings));
	} else {
		v8_add_bytes(v8, V8_POSITIONS,
			     v8_word(v8, V8_VIEW_BYTECODE, v8->layout.bytecode_positions));
	}
	if (kind == V8_BASELINE) {
		v8_add_bytes(v8, V8_PC_STEPS, table);
		v8_add_bytes(v8, V8_BYTECODES, V8_SLOT(v8, V8_FRAME_BYTECODE));
	}
	if (kind >= V8_OPTIMISED) {
		v8_add_builtins(v8, kind == V8_UNMAPPED);
		v8_add_inlined(v8, kind == V8_UNMAPPED);
	}
	return 0;
}

/* A function's data is its bytecode, or baseline code that refers to that. */
static __always_inline bool v8_find_bytecode(struct v8_work *v8)
{
	__u64 data = v8_word(v8, V8_VIEW_SHARED, V8_SHARED_DATA);

	if (v8_load(v8, V8_VIEW_OTHER, data) == v8->layout.code_type)
		data = v8_word(v8, V8_VIEW_OTHER, v8->layout.code_data);
	return v8_tag_bytecode(v8, data);
}

static __always_inline bool v8_send_inlined(struct v8_work *v8, struct collection *collection)
{
	struct v8_symbol_record *record = (struct v8_symbol_record *)collection->record.data;
	__u64 *tag = (__u64 *)(record + 1);

	*record = v8->task.record;
	*tag = 0;
	if (v8_identify(v8, v8->task.object)) {
		*tag = v8->function_tag;
		if (record->total > record->count && v8_find_bytecode(v8)) {
			*tag = v8->bytecode_tag;
			if (!v8_was_sent(v8, *tag, false))
				v8_add_code(v8, *tag, V8_BYTECODE);
		}
		v8_add_function(v8);
	}
	record->count = V8_TAG_SIZE;
	return collect_send_record(collection, sizeof(*record) + V8_TAG_SIZE);
}

LOOP_CALLBACK(v8_do_task, const struct v8_loop *loop)
{
	struct v8_work *v8 = loop->v8;
	__u64 top = v8->task_count - 1;
	bool sent = true;

	if (top >= V8_MAX_TASKS || !v8_spend(v8, 10 * V8_COST_OF_READ))
		return true;
	v8->task = ELEMENT(v8->tasks, top);
	v8->task_count = top;
	if (v8->task.action == V8_SEND_STRING)
		v8_open_string(v8);
	else if (v8->task.action == V8_SEND_BYTES)
		v8_open_bytes(v8);
	else if (v8->task.action == V8_SEND_LITERALS)
		v8_open_literal(v8);
	else if (v8->task.action == V8_SEND_PIECES)
		sent = v8_send_piece(v8, loop->collection);
	else if (v8->task.action == V8_SEND_BUILTINS)
		sent = v8_send_builtin(v8, loop->collection);
	else if (v8->task.action == V8_SEND_INLINED)
		sent = v8_send_inlined(v8, loop->collection);
	else
		sent = v8_send_head(v8, loop->collection);
	if (!sent)
		v8->budget = 0;
	return false;
}
