/*
 * Hashes a function's name, file and line table into a tag, and sends them as symbol records.
 *
 * Give each field that the runtime has to interpreter_read_text() or interpreter_clear_text(), set
 * `first_line` and `traits`, and call interpreter_identify(). All of these keep their values from
 * one piece of code to the next, so what has not changed need not be read again.
 */
#pragma once

#include "bpf/abi/hash.h"
#include "bpf/runtimes/interpreter/memory.h"

#define INTERPRETER_PIECE_SIZE \
	(sizeof(((struct raw_symbol_record *)0)->data) - sizeof(struct interpreter_symbol_record))

#define INTERPRETER_SENT_BUCKETS 16384

ARRAY_MAP(interpreter_sent, BPF_MAP_TYPE_ARRAY, 0, INTERPRETER_SENT_BUCKETS, struct sent_bucket);

static __always_inline __u64 interpreter_hash(const __u8 *bytes, __u64 size, const __u64 key[4])
{
	__u64 hash[2], at = 0;

	hash_begin(hash, key);
	for (; at < INTERPRETER_MAX_TEXT && at + sizeof(__u64) <= size; at += sizeof(__u64))
		hash_add(hash, key, *(const __u64 *)&bytes[at], 0);
	hash_add(hash, key, *(const __u64 *)&bytes[at] & ((1ULL << (size % 8 * 8)) - 1), size);
	return hash[0];
}

static __always_inline void interpreter_clear_text(struct interpreter_work *work, __u64 field)
{
	ELEMENT(work->texts, field) = (struct interpreter_text){0};
}

/* As much as interpreter_hash() may read. */
struct interpreter_text_view {
	__u8 bytes[INTERPRETER_MAX_TEXT + sizeof(__u64)];
};

/* Hashes a field whose entry in `texts` is filled. The view has `size` bytes of it. */
GLOBAL_SUBPROG int interpreter_hash_text(struct interpreter_work *work, __u64 field,
					 const struct interpreter_text_view *view, __u64 size)
{
	struct interpreter_text *text;

	if (!work || !view)
		return 0;
	text = &ELEMENT(work->texts, field);
	text->hash =
		interpreter_hash(view->bytes, size, work->key) + text->size * 16 + text->encoding;
	/* Long tables that begin alike are told apart by where they are. */
	if (field >= INTERPRETER_LINES && text->size > INTERPRETER_MAX_TEXT)
		text->hash += text->data * work->key[0] + (bpf_get_current_pid_tgid() >> 32 << 32);
	return 0;
}

/* Makes these bytes a field. Returns whether they can be read: if not, the field is absent. */
GLOBAL_SUBPROG int interpreter_read_text(struct interpreter_work *work, __u64 field, __u64 data,
					 __u64 size)
{
	__u64 viewed = at_most(size, INTERPRETER_MAX_TEXT);
	const __u8 *view;

	if (!work || field >= INTERPRETER_FIELDS)
		return false;
	interpreter_clear_text(work, field);
	view = interpreter_view(work, field, data, viewed);
	if (!view)
		return false;
	ELEMENT(work->texts, field) = (struct interpreter_text){
		.data = data, .size = size, .encoding = INTERPRETER_BYTES};
	interpreter_hash_text(work, field, (const void *)view, viewed);
	return true;
}

/* Only for BPF: the encoding of a text that is left to the daemon. Its `size` is the offset. */
#define INTERPRETER_UNREAD 16

/* Makes a text a field, as struct raw_unread describes it. Its tag holds for this program alone. */
GLOBAL_SUBPROG int interpreter_leave_text(struct interpreter_work *work, __u64 field, __u64 address,
					  __u64 offset)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	__u64 hash[2];

	if (!work || field >= INTERPRETER_FIELDS)
		return 0;
	hash_begin(hash, work->key);
	hash_add(hash, work->key, task->group_leader->start_time, task->tgid);
	hash_add(hash, work->key, task->self_exec_id, address);
	ELEMENT(work->texts, field) = (struct interpreter_text){
		.data = address, .size = offset, .hash = hash[0], .encoding = INTERPRETER_UNREAD};
	return 0;
}

static __always_inline __u64 interpreter_tag(const struct interpreter_work *work)
{
	const struct interpreter_text *texts = work->texts;
	const __u64 *key = work->key;
	__u64 name = texts[INTERPRETER_NAME].hash + texts[INTERPRETER_SCOPE].hash * key[3];
	__u64 file = texts[INTERPRETER_FILE].hash + work->traits * key[3];
	__u64 lines = texts[INTERPRETER_LINES].hash + texts[INTERPRETER_INDEX].hash * key[3];
	__u64 rest = work->user << 32 | (__u32)work->first_line;

	return (name * key[0] + file * key[1] + lines * key[2] + rest * key[3]) ?: 1;
}

enum interpreter_sending {
	INTERPRETER_SENT,
	INTERPRETER_TABLE_CUT, /* by a read that failed */
	INTERPRETER_NOT_SENT,  /* a text can't be read, or the ring has no room */
};

/* Completes the record that is in `collection`, and sends it. */
static __always_inline bool interpreter_send_unread(struct collection *collection, __u64 address,
						    __u64 offset)
{
	struct interpreter_symbol_record *record = (void *)collection->record.data;
	const struct task_struct *task = bpf_get_current_task_btf();

	record->encoding = INTERPRETER_BYTES;
	record->size = 0;
	*(struct raw_unread *)(record + 1) =
		(struct raw_unread){address, offset, task->mm->start_stack};
	return collect_send(collection, sizeof(*record) + sizeof(struct raw_unread),
			    COLLECT_HAS_UNREAD);
}

/* Has the daemon read at an address, so that later events find its page resident. */
static __always_inline bool interpreter_ask_for_page(struct collection *collection, __u64 address)
{
	*(struct interpreter_symbol_record *)collection->record.data =
		(struct interpreter_symbol_record){.field = INTERPRETER_FIELDS};
	return interpreter_send_unread(collection, address, 0);
}

/* Sends as much of the field as can be read. Returns an enum interpreter_sending. */
GLOBAL_SUBPROG int interpreter_send_field(struct collection *collection,
					  const struct interpreter_work *work, __u64 field)
{
	__u64 limit = field >= INTERPRETER_LINES ? INTERPRETER_MAX_TABLE : INTERPRETER_MAX_TEXT;
	const struct interpreter_text *text;
	struct interpreter_symbol_record *record;

	if (!collection || !work || field >= INTERPRETER_FIELDS)
		return INTERPRETER_NOT_SENT;
	text = &ELEMENT(work->texts, field);
	/* The name's record creates the worker's entry, so that one is always sent. */
	if (text->encoding == INTERPRETER_ABSENT && field != INTERPRETER_NAME)
		return INTERPRETER_SENT;
	record = (struct interpreter_symbol_record *)collection->record.data;
	*record = (struct interpreter_symbol_record){.tag = work->tag,
						     .first_line = work->first_line,
						     .traits = work->traits,
						     .field = field,
						     .encoding = text->encoding,
						     .size = text->size};
	if (text->encoding == INTERPRETER_UNREAD)
		return interpreter_send_unread(collection, text->data, text->size)
			       ? INTERPRETER_SENT
			       : INTERPRETER_NOT_SENT;
	for (__u32 i = 0; i <= INTERPRETER_MAX_TABLE / INTERPRETER_PIECE_SIZE; i++) {
		__u64 left = (text->size > limit ? limit : text->size) - record->offset;
		__u64 size = at_most(left, INTERPRETER_PIECE_SIZE);

		if (!read_user(record + 1, size, text->data + record->offset))
			return field >= INTERPRETER_LINES ? INTERPRETER_TABLE_CUT
							  : INTERPRETER_NOT_SENT;
		if (!collect_send_record(collection, sizeof(*record) + size))
			return INTERPRETER_NOT_SENT;
		record->offset += size;
		if (record->offset >= text->size || record->offset >= limit)
			break;
	}
	return INTERPRETER_SENT;
}

/*
 * Sends the records of `tag` unless they have been sent, and returns false on failure. They are
 * marked as sent only if all were complete, so a read that has failed is tried again.
 */
static __always_inline bool interpreter_send_code(struct collection *collection,
						  const struct interpreter_work *work,
						  const struct attachment *attachment)
{
	__u64 attachment_key = (__u64)attachment->generation << 32 | attachment->module;
	__u64 sent_marker = work->tag + attachment_key * 0x9e3779b97f4a7c15ULL;
	struct sent_bucket *sent =
		array_at(&interpreter_sent, (sent_marker >> 32) % INTERPRETER_SENT_BUCKETS);

	if (!sent)
		return false;
	if (sent_bucket_has_cached(sent, sent_marker, collection->cache_key))
		return true;
	for (int field = 0; field < INTERPRETER_FIELDS; field++) {
		int result = interpreter_send_field(collection, work, field);

		if (result != INTERPRETER_SENT)
			return result == INTERPRETER_TABLE_CUT;
	}
	sent_bucket_add(sent, sent_marker);
	return true;
}

/* Sets `tag` for the fields as they are, or to INTERPRETER_NO_TAG if they can't be sent. */
static __always_inline void interpreter_identify(struct collection *collection,
						 struct interpreter_work *work,
						 const struct attachment *attachment)
{
	work->tag = interpreter_tag(work);
	if (!interpreter_send_code(collection, work, attachment))
		work->tag = INTERPRETER_NO_TAG;
}
