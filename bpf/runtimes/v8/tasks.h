/*
 * Sends V8's symbol records. Code refers to functions, a function to its script, and a string can
 * be a tree of others. BPF can't recurse, so what is left to send waits on a stack of tasks. The
 * head goes on first, and so is sent last. For strings, see src/objects/string.h in V8.
 */
#pragma once

#include "bpf/runtimes/v8/code.h"

#define V8_PIECE_SIZE \
	(sizeof(((struct raw_symbol_record *)0)->data) - sizeof(struct v8_symbol_record))

/* An external string with this bit in its type has no pointer to its characters. */
#define V8_STRING_UNCACHED 16

enum v8_action {
	V8_SEND_HEAD,
	V8_SEND_PIECES, /* from `record.address` */
	V8_SEND_STRING,
	V8_SEND_BYTES,
	V8_SEND_LITERALS, /* the inlined functions, from the one at `record.offset` */
	V8_SEND_BUILTINS, /* among the literals, from the one at `from` */
	V8_SEND_INLINED,  /* one of them */
};

#define V8_SENT_BUCKETS 8192

ARRAY_MAP(v8_sent, BPF_MAP_TYPE_ARRAY, 0, V8_SENT_BUCKETS, struct sent_bucket);

/* Returns whether a tag's records had been sent. With `now`, it also marks them as sent. */
GLOBAL_SUBPROG int v8_was_sent(const struct v8_work *v8, __u64 tag, __u64 now)
{
	__u64 sent_marker = v8 ? tag_mix(tag, v8->attachment_key) : 0;
	struct sent_bucket *sent = array_at(&v8_sent, sent_marker % V8_SENT_BUCKETS);

	if (!v8 || !sent)
		return false;
	if (sent_bucket_has_cached(sent, sent_marker, v8->cache_key))
		return true;
	if (now)
		sent_bucket_add(sent, sent_marker);
	return false;
}

/* Puts a copy of `task` on the stack. A string that is too deep for it stays incomplete. */
GLOBAL_SUBPROG int v8_add_task(struct v8_work *v8, __u64 action, __u64 object)
{
	__u64 count = v8 ? v8->task_count : V8_MAX_TASKS;

	if (!v8 || count >= V8_MAX_TASKS)
		return 0;
	v8->task.action = action;
	v8->task.object = object;
	ELEMENT(v8->tasks, count) = v8->task;
	v8->task_count = count + 1;
	return 0;
}

/* The head's other members are set before. Tasks that are added next are for its fields. */
static __always_inline void v8_add_head(struct v8_work *v8, __u64 tag, enum v8_kind kind)
{
	v8->task.record.tag = tag;
	v8->task.record.field = V8_HEAD;
	v8->task.record.kind = kind;
	v8_add_task(v8, V8_SEND_HEAD, 0);
}

static __always_inline void v8_begin_field(struct v8_work *v8, __u32 field, __u32 total)
{
	v8->task.record = (struct v8_symbol_record){.tag = v8->task.record.tag, .field = field};
	v8->task.record.unit_size = 1;
	v8->task.record.count = v8->task.record.total = total;
	v8->task.from = 0;
}

/* Returns whether the object is a string, and not empty. */
static __always_inline bool v8_load_string(struct v8_work *v8, __u64 string)
{
	return v8_load(v8, V8_VIEW_OTHER, string) < V8_FIRST_NONSTRING &&
	       v8_half(v8, V8_VIEW_OTHER, V8_STRING_LENGTH);
}

static __always_inline void v8_add_string(struct v8_work *v8, enum v8_field field, __u64 string)
{
	if (!v8_load_string(v8, string))
		return;
	v8_begin_field(v8, field, v8_half(v8, V8_VIEW_OTHER, V8_STRING_LENGTH));
	if (field == V8_NAME && v8->task.record.count > V8_MAX_NAME)
		v8->task.record.count = V8_MAX_NAME;
	v8_add_task(v8, V8_SEND_STRING, string);
}

static __always_inline void v8_add_bytes(struct v8_work *v8, enum v8_field field, __u64 array)
{
	v8->task.record.field = field;
	v8_add_task(v8, V8_SEND_BYTES, array);
}

GLOBAL_SUBPROG int v8_add_memory(struct v8_work *v8, __u64 field, __u64 address, __u64 size)
{
	if (!v8 || !size || size > V8_MAX_TABLE)
		return 0;
	v8_begin_field(v8, field, size);
	v8->task.record.address = address;
	return v8_add_task(v8, V8_SEND_PIECES, 0);
}

static __always_inline __u64 v8_measure_safepoints(struct v8_work *v8)
{
	v8_find_safepoints(v8);
	return v8->safepoints.header_size + v8->safepoints.count * v8->safepoints.entry_size;
}

/* Whether all that tells what the optimised code has inlined is short enough to be sent. */
GLOBAL_SUBPROG int v8_tables_fit(struct v8_work *v8)
{
	return v8 &&
	       v8_integer(v8, V8_VIEW_DATA, v8->layout.data_inlined_count) <= V8_MAX_INLINED &&
	       v8_length(v8, V8_VIEW_DATA) <= V8_MAX_TABLE / V8_WORD &&
	       v8_array_length(v8, v8_word(v8, V8_VIEW_CODE, v8->layout.code_positions)) <=
		       V8_MAX_TABLE &&
	       v8_array_length(v8, v8_word(v8, V8_VIEW_DATA, v8->layout.data_inlinings)) <=
		       V8_MAX_TABLE &&
	       v8_array_length(v8, v8_word(v8, V8_VIEW_DATA, V8_ARRAY_DATA)) <= V8_MAX_TABLE &&
	       v8_measure_safepoints(v8) <= V8_MAX_TABLE;
}

/* For a ByteArray, a BytecodeArray, the entries of a DeoptimizationData, or code's safepoints. */
static __always_inline void v8_open_bytes(struct v8_work *v8)
{
	__u64 field = v8->task.record.field, array = v8->task.object, start = V8_ARRAY_DATA, size;

	if (field == V8_SAFEPOINTS) {
		size = v8_measure_safepoints(v8);
		v8_add_memory(v8, field, v8->safepoints_at, size);
		return;
	}
	if (!v8_load_bytes(v8, array) && field != V8_BYTECODES && field != V8_EXITS)
		return;
	size = v8_length(v8, V8_VIEW_OTHER);
	if (field == V8_BYTECODES) {
		start = v8->layout.bytecode_data;
		size = v8_integer(v8, V8_VIEW_OTHER, V8_ARRAY_LENGTH);
	}
	if (field == V8_EXITS) {
		start = v8->layout.data_exits + V8_EXITS_HEADER;
		size = V8_ARRAY_DATA + size * V8_WORD - start;
	}
	v8_add_memory(v8, field, array - V8_OBJECT_TAG + start, size);
}

/* Adds tasks for the halves of the wanted characters, of which the first must be sent first. */
static __always_inline void v8_split_pair(struct v8_work *v8, __u64 first, __u64 second)
{
	struct v8_task *task = &v8->task;
	__u32 length = v8_string_length(first), from = task->from, count = task->record.count;
	__u32 in_first = from >= length ? 0 : length - from;

	if (in_first < count) {
		task->from = from + in_first - length;
		task->record.offset += in_first;
		task->record.count = count - in_first;
		v8_add_task(v8, V8_SEND_STRING, second);
		task->from = from;
		task->record.offset -= in_first;
		task->record.count = in_first;
	}
	if (in_first)
		v8_add_task(v8, V8_SEND_STRING, first);
}

GLOBAL_SUBPROG int v8_open_string(struct v8_work *v8)
{
	int type = v8 ? v8_load(v8, V8_VIEW_OTHER, v8->task.object) : V8_NO_OBJECT;
	__u64 first, second, characters;
	struct v8_symbol_record *record;

	if (!v8 || type >= V8_FIRST_NONSTRING)
		return 0;
	/*
	 * The garbage collector can forward a pair or a thin string to the flat one that it stands
	 * for.
	 */
	first = v8_word(v8, V8_VIEW_OTHER, 0) + V8_OBJECT_TAG;
	if (v8_is_object(first))
		return v8_add_task(v8, V8_SEND_STRING, first);
	record = &v8->task.record;
	first = v8_word(v8, V8_VIEW_OTHER, V8_STRING_FIRST);
	second = v8_word(v8, V8_VIEW_OTHER, V8_STRING_SECOND);
	switch (type & V8_STRING_SHAPE) {
	case V8_STRING_PAIR:
		v8_split_pair(v8, first, second);
		return 0;
	case V8_STRING_SLICE:
		v8->task.from += second >> V8_SMALL_INTEGER_SHIFT;
		return v8_add_task(v8, V8_SEND_STRING, first);
	case V8_STRING_THIN:
		return v8_add_task(v8, V8_SEND_STRING, first);
	case V8_STRING_EXTERNAL:
		if (type & V8_STRING_UNCACHED)
			return 0;
		characters = second;
		break;
	default:
		characters = v8->task.object - V8_OBJECT_TAG + V8_STRING_FIRST;
	}
	record->unit_size = type & V8_STRING_ONE_BYTE ? 1 : 2;
	record->address = characters + (__u64)v8->task.from * record->unit_size;
	record->string = v8->task.object - V8_OBJECT_TAG;
	record->map = v8_word(v8, V8_VIEW_OTHER, 0);
	record->length = v8_half(v8, V8_VIEW_OTHER, V8_STRING_LENGTH);
	return v8_add_task(v8, V8_SEND_PIECES, 0);
}

static __always_inline __u32 v8_digest(__u64 address, __u64 size)
{
	__u32 digest = 0;
	__u64 word;

	for (__u64 i = 0; i < V8_SAMPLES; i++) {
		if (!read_user(&word, sizeof(word), address + v8_sample_at(size, i)))
			return 0;
		digest = v8_add_sample(digest, word);
	}
	return digest;
}

/*
 * These return false if the ring had no room. A source that is long, or in pages of a file that are
 * not resident, is left for the worker to read.
 */
GLOBAL_SUBPROG int v8_send_piece(struct v8_work *v8, struct collection *collection)
{
	struct v8_symbol_record *rest, *record;
	__u64 size;

	if (!v8 || !collection)
		return false;
	rest = &v8->task.record;
	record = (struct v8_symbol_record *)collection->record.data;
	*record = *rest;
	size = (__u64)rest->count * rest->unit_size;
	if (size > V8_MAX_TABLE) {
		record->digest = v8_digest(rest->address, size);
		return collect_send(collection, sizeof(*record), false);
	}
	size = at_most(size, V8_PIECE_SIZE);
	if (!read_user(record + 1, size, rest->address))
		return collect_send(collection, sizeof(*record), false);
	record->address = 0;
	record->count = size >> (rest->unit_size == 2);
	rest->address += size;
	rest->offset += record->count;
	rest->count -= record->count;
	if (rest->count)
		v8_add_task(v8, V8_SEND_PIECES, 0);
	return collect_send_record(collection, sizeof(*record) + size);
}

static __always_inline bool v8_send_head(struct v8_work *v8, struct collection *collection)
{
	*(struct v8_symbol_record *)collection->record.data = v8->task.record;
	if (!collect_send_record(collection, sizeof(struct v8_symbol_record)))
		return false;
	v8_was_sent(v8, v8->task.record.tag, true);
	return true;
}
