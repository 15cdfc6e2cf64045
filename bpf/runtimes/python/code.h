/* From a code object to its tag, and the notes that tell the daemon what a tag stands for. */
#pragma once

#include "bpf/hash.h"
#include "memory.h"

/* Bits of a string's state, counted from its `kind`. */
#define PYTHON_STRING_KIND 7
#define PYTHON_STRING_COMPACT 8
#define PYTHON_STRING_ASCII 16

/* Room for the header of a string or bytes object, and for the content of most. */
#define PYTHON_TEXT_VIEW 192

#define PYTHON_PIECE_SIZE (sizeof(((struct raw_note *)0)->data) - sizeof(struct python_note))

#define PYTHON_SENT_BUCKETS 16384
#define PYTHON_SENT_WAYS 4

/* Receipts for notes. A word can't tear, and one that is overwritten only costs a repeat. */
struct python_receipts {
	__u64 way[PYTHON_SENT_WAYS];
};

ARRAY_MAP(python_sent, BPF_MAP_TYPE_ARRAY, 0, PYTHON_SENT_BUCKETS, struct python_receipts);

static __always_inline void python_locate_text(struct python_text *text, const __u8 *header,
					       const struct python_layout *layout, __u64 field)
{
	__u32 state;

	if (field == PYTHON_LINES) {
		text->char_size = 1;
		text->size = PYTHON_FIELD(__u64, header, layout->bytes_size);
		text->data = text->object + layout->bytes_data;
		return;
	}
	state = PYTHON_FIELD(__u32, header, layout->string_state) >> layout->string_kind_shift;
	text->char_size = state & PYTHON_STRING_KIND;
	text->size = PYTHON_FIELD(__u64, header, layout->string_length) * text->char_size;
	if (!(state & PYTHON_STRING_COMPACT))
		text->data = PYTHON_FIELD(__u64, header, layout->string_compact_data);
	else if (state & PYTHON_STRING_ASCII)
		text->data = text->object + layout->string_ascii_data;
	else
		text->data = text->object + layout->string_compact_data;
}

static __always_inline __u64 python_hash(const __u8 *bytes, __u64 size, const __u64 key[4])
{
	__u64 hash[2], at = 0;

	hash_begin(hash, key);
	for (; at < PYTHON_MAX_TEXT && at + sizeof(__u64) <= size; at += sizeof(__u64))
		hash_add(hash, key, *(const __u64 *)&bytes[at], 0);
	hash_add(hash, key, *(const __u64 *)&bytes[at] & ((1ULL << (size % 8 * 8)) - 1), size);
	return hash[0];
}

/* Describes and hashes a field's object. One that can't be read gets no `char_size`. */
static __always_inline void python_read_text(struct python_work *work,
					     const struct python_facts *facts, __u64 field,
					     __u64 object)
{
	struct python_text *text;
	const __u8 *view;
	__u64 size, offset;

	text = &work->texts[field];
	*text = (struct python_text){.object = object};
	view = python_view(work, field, object, PYTHON_TEXT_VIEW);
	if (!view)
		return;
	python_locate_text(text, view, &facts->layout, field);
	size = text->size < PYTHON_MAX_TEXT ? text->size : PYTHON_MAX_TEXT;
	offset = text->data - object;
	barrier_var(offset);
	if (offset < PYTHON_TEXT_VIEW && offset + size <= PYTHON_TEXT_VIEW)
		view += offset;
	else
		view = python_view(work, field, text->data, size);
	if (!view) {
		text->char_size = 0;
		return;
	}
	text->hash = python_hash(view, size, facts->key) + text->size * 8 + text->char_size;
	/* Long line tables that begin alike are told apart by where they are. */
	if (field == PYTHON_LINES && text->size > PYTHON_MAX_TEXT)
		text->hash += object * facts->key[0] + (bpf_get_current_pid_tgid() >> 32 << 32);
}

/* Sets `first_line`, `copies` and `texts`. Returns whether there is a code object at `code`. */
static __always_inline bool python_read_code(struct python_work *work,
					     const struct python_facts *facts)
{
	const struct python_layout *layout = &facts->layout;
	const __u8 *code = python_view(work, PYTHON_KIND_CODE, work->code, PYTHON_STRUCT_SIZE);
	__u64 name, file, lines;

	if (!code || PYTHON_FIELD(__u64, code, layout->object_type) != work->code_type)
		return false;
	work->first_line = PYTHON_FIELD(__s32, code, layout->code_first_line);
	work->copies = PYTHON_FIELD(__u64, code, layout->code_copies);
	name = PYTHON_FIELD(__u64, code, layout->code_name);
	file = PYTHON_FIELD(__u64, code, layout->code_file);
	lines = PYTHON_FIELD(__u64, code, layout->code_lines);
	python_read_text(work, facts, PYTHON_NAME, name);
	python_read_text(work, facts, PYTHON_LINES, lines);
	if (file != work->texts[PYTHON_FILE].object)
		python_read_text(work, facts, PYTHON_FILE, file);
	return true;
}

static __always_inline __u64 python_tag(const struct python_work *work, const __u64 key[4])
{
	const struct python_text *texts = work->texts;
	__u64 rest = work->user << 32 | (__u32)work->first_line;

	return (texts[PYTHON_NAME].hash * key[0] + texts[PYTHON_FILE].hash * key[1] +
		texts[PYTHON_LINES].hash * key[2] + rest * key[3])
		       ?: 1;
}

/* Sends as much of the field as can be read. Returns false if the ring had no room. */
WALK_FUNCTION int python_send_field(struct collection *collection, const struct python_work *work,
				    __u64 field)
{
	__u64 limit = field == PYTHON_LINES ? PYTHON_MAX_LINES : PYTHON_MAX_TEXT;
	const struct python_text *text;
	struct python_note *note;

	if (!collection || !work || field >= PYTHON_FIELDS)
		return false;
	text = &work->texts[field];
	if (!text->char_size)
		return true;
	note = (struct python_note *)collection->note.data;
	*note = (struct python_note){.tag = work->tag,
				     .first_line = work->first_line,
				     .field = field,
				     .char_size = text->char_size,
				     .size = text->size};
	for (__u32 i = 0; i <= PYTHON_MAX_LINES / PYTHON_PIECE_SIZE; i++) {
		__u64 size = (text->size > limit ? limit : text->size) - note->offset;

		if (size > PYTHON_PIECE_SIZE)
			size = PYTHON_PIECE_SIZE;
		barrier_var(size);
		if (size > PYTHON_PIECE_SIZE ||
		    bpf_probe_read_user(note + 1, size, (void *)(text->data + note->offset)))
			break;
		if (!collect_send_note(collection, sizeof(*note) + size))
			return false;
		note->offset += size;
		if (note->offset >= text->size || note->offset >= limit)
			break;
	}
	return true;
}

/* Sees to it that the daemon knows `tag`. Returns whether it will. */
static __always_inline bool python_announce(struct collection *collection,
					    const struct python_work *work,
					    const struct attachment *attachment)
{
	__u64 audience = (__u64)attachment->generation << 32 | attachment->module;
	__u64 receipt = work->tag + audience * 0x9e3779b97f4a7c15ULL;
	struct python_receipts *sent =
		array_at(&python_sent, (receipt >> 32) % PYTHON_SENT_BUCKETS);

	if (!sent)
		return false;
	for (int i = 0; i < PYTHON_SENT_WAYS; i++) {
		if (sent->way[i] == receipt)
			return true;
	}
	for (int field = 0; field < PYTHON_FIELDS; field++) {
		if (!python_send_field(collection, work, field))
			return false;
	}
	sent->way[bpf_get_prandom_u32() % PYTHON_SENT_WAYS] = receipt;
	return true;
}
