/* The pieces of a tag gather in a draft. Its head turns that into an entry, in one allocation. */
#include "daemon/worker/runtimes/v8/store.h"

#include <sys/param.h>

#include "daemon/base/cursor.h"
#include "daemon/base/utf8.h"
#include "daemon/worker/runtimes/v8/calls.h"
#include "daemon/worker/runtimes/v8/positions.h"
#include "daemon/worker/runtimes/v8/text.h"

#define MAX_FIELD (V8_STORE_CAP * 3 / 4) /* as it is kept: 393,216 lines */
#define MAX_DRAFTS (3 * MIB)		 /* some are never finished, when the ring is full */
#define MAX_UNREAD 1024
#define READ_SIZE (32 * KIB)

struct v8_draft {
	struct tagged key;
	struct v8_text fields[V8_FIELDS];
	uint32_t totals[V8_FIELDS];
};

struct v8_entry {
	struct tagged key;
	uint64_t parent;
	int32_t start;
	uint32_t sizes[V8_KEPT_FIELDS];
	uint8_t kind;
	bool anonymous;
	uint8_t data[];
};

struct v8_unread {
	struct tagged key;
	struct v8_symbol_record piece;
};

/* Notes a source that is one whole string. At the cap the oldest gives way. */
static void add_unread(struct v8_store *store, const struct v8_symbol_record *piece)
{
	struct v8_unread *unread;

	if (piece->field != V8_SOURCE || !piece->address || piece->length != piece->total ||
	    piece->unit_size - 1 > 1 || tagged_find(store->unread, piece->tag))
		return;
	unread = HASH_COUNT(store->unread) < MAX_UNREAD
			 ? malloc(sizeof(*unread))
			 : tagged_take(&store->unread, store->unread->tag);
	if (!unread)
		return;
	*unread = (struct v8_unread){.key.tag = piece->tag, .piece = *piece};
	tagged_add(&store->unread, &unread->key);
}

static void drop_draft(struct v8_store *store, struct v8_draft *draft)
{
	tagged_take(&store->drafts, draft->key.tag);
	store->draft_size -= sizeof(*draft);
	for (size_t i = 0; i < V8_FIELDS; i++) {
		store->draft_size -= draft->fields[i].out.capacity;
		buffer_release(&draft->fields[i].out);
		buffer_release(&draft->fields[i].narrow);
	}
	free(draft);
}

static void drop_drafts(struct v8_store *store)
{
	while (store->drafts)
		drop_draft(store, CONTAINER_OF(store->drafts, struct v8_draft, key));
}

static struct v8_draft *add_draft(struct v8_store *store, uint64_t tag)
{
	struct v8_draft *draft = calloc(1, sizeof(*draft));

	if (!draft)
		return NULL;
	draft->key.tag = tag;
	tagged_add(&store->drafts, &draft->key);
	store->draft_size += sizeof(*draft);
	return draft;
}

static bool append(struct v8_text *field, const struct v8_symbol_record *record, struct bytes piece)
{
	if (record->field == V8_NAME)
		return piece.size <= 2ULL * V8_MAX_NAME &&
		       v8_text_convert(field, piece, record->unit_size) == 0;
	if (record->field == V8_SOURCE)
		return v8_text_find_lines(field, piece, record->unit_size) == 0;
	field->units += piece.size;
	return buffer_append(&field->out, piece.data, piece.size) == 0;
}

/*
 * The string may have been freed or moved since the symbol record was sent. A large one stays where
 * it is, but while the young objects are collected it has its own address in place of its map.
 */
static bool string_is_unchanged(const struct v8_symbol_record *record, const struct memory *memory)
{
	uint64_t map = memory_word(memory, record->string);

	return (map == record->map || map == record->string) &&
	       memory_number(memory, record->string + V8_STRING_LENGTH, sizeof(uint32_t)) ==
		       record->length;
}

static bool append_from_memory(struct v8_text *field, const struct v8_symbol_record *record,
			       const struct memory *memory)
{
	uint64_t size = (uint64_t)record->count * record->unit_size;
	uint8_t piece[READ_SIZE];

	if (!record->string || size > V8_MAX_SOURCE)
		return false;
	for (uint64_t at = 0; at < size; at += sizeof(piece)) {
		size_t wanted = MIN(size - at, sizeof(piece));

		if (field->out.size > MAX_FIELD ||
		    !memory_read(memory, record->address + at, piece, wanted) ||
		    !append(field, record, (struct bytes){piece, wanted}))
			return false;
	}
	return string_is_unchanged(record, memory) &&
	       (!record->digest || v8_text_digest(memory, record->address, size) == record->digest);
}

static void note_source_map(struct v8_store *store, uint64_t tag, struct v8_text *source)
{
	store->has_dropped |= v8_originals_add(&store->originals, tag, &source->narrow);
	buffer_release(&source->narrow);
}

static void add_piece(struct v8_store *store, const struct memory *memory,
		      const struct v8_symbol_record *record, struct bytes piece)
{
	struct v8_draft *draft =
		tagged_find(store->drafts, record->tag) ?: add_draft(store, record->tag);
	struct v8_text *field;
	bool taken;

	if (!draft)
		return;
	field = &draft->fields[record->field];
	store->draft_size -= field->out.capacity;
	/* An earlier attempt may have broken off. */
	if (!record->offset) {
		buffer_release(&field->narrow);
		*field = (struct v8_text){.out = {field->out.data, 0, field->out.capacity}};
	}
	draft->totals[record->field] = record->total;
	taken = record->offset == field->units &&
		(record->unit_size == 1 || record->unit_size == 2) &&
		(record->address ? append_from_memory(field, record, memory)
				 : append(field, record, piece));
	if (!taken)
		add_unread(store, record);
	if (!taken || field->out.size > MAX_FIELD) {
		buffer_release(&field->out);
		buffer_release(&field->narrow);
		*field = (struct v8_text){0};
	}
	if (field->narrow.size && field->units == record->total)
		note_source_map(store, record->tag, field);
	store->draft_size += field->out.capacity;
}

/* Gives nothing unless the field is whole. A name gets its end. */
static struct bytes finish_field(struct v8_store *store, struct v8_draft *draft, size_t index)
{
	struct v8_text *field = &draft->fields[index];
	bool cut = index == V8_NAME && field->units == V8_MAX_NAME &&
		   draft->totals[index] > V8_MAX_NAME;
	const char *end = cut ? CUT_MARK : "";
	int r = 0;

	if (!field->units || (field->units != draft->totals[index] && !cut))
		return (struct bytes){0};
	store->draft_size -= field->out.capacity;
	if (index == V8_NAME)
		r = buffer_append(&field->out, end, strlen(end) + 1);
	store->draft_size += field->out.capacity;
	return (struct bytes){field->out.data, r == 0 ? field->out.size : 0};
}

static size_t entry_size(const struct v8_entry *entry)
{
	size_t size = sizeof(*entry);

	for (size_t i = 0; i < V8_KEPT_FIELDS; i++)
		size += entry->sizes[i];
	return size;
}

/* `fixed` lacks its sizes. */
static struct v8_entry *make_entry(struct v8_entry fixed, const struct bytes *fields)
{
	struct v8_entry *entry;
	uint8_t *end;

	for (size_t i = 0; i < V8_KEPT_FIELDS; i++)
		fixed.sizes[i] = fields[i].size;
	entry = malloc(entry_size(&fixed));
	if (!entry)
		return NULL;
	*entry = fixed;
	end = entry->data;
	for (size_t i = 0; i < V8_KEPT_FIELDS; i++) {
		if (fields[i].size)
			end = mempcpy(end, fields[i].data, fields[i].size);
	}
	return entry;
}

/*
 * Keeps the larger of two entries for a tag. The later one can lack its source, if the process has
 * exited meanwhile.
 */
static void add_entry(struct v8_store *store, uint64_t tag, struct v8_entry *entry)
{
	struct v8_entry *earlier = tagged_take(&store->entries.current, tag);

	if (earlier)
		store->entries.size -= entry_size(earlier);
	else
		earlier = tagged_take(&store->entries.previous, tag);
	if (earlier && (!entry || entry_size(earlier) >= entry_size(entry))) {
		free(entry);
		entry = earlier;
	} else {
		free(earlier);
	}
	if (entry)
		generations_add(&store->entries, &entry->key, entry_size(entry));
}

static void add_head(struct v8_store *store, const struct v8_symbol_record *head)
{
	struct v8_draft *draft = tagged_find(store->drafts, head->tag);
	struct v8_entry fixed = {.key.tag = head->tag,
				 .parent = head->parent,
				 .start = head->start,
				 .kind = head->kind,
				 .anonymous = head->anonymous};
	struct bytes fields[V8_FIELDS] = {0};
	CLEANUP(buffer_release) struct buffer calls = {0};

	for (size_t i = 0; draft && i < V8_FIELDS; i++)
		fields[i] = finish_field(store, draft, i);
	v8_learn_from_positions(&store->info, fields[V8_POSITIONS], head->code_size);
	v8_list_calls(&store->info, fields, head->kind, head->maglev, &calls);
	fields[V8_CALLS] = (struct bytes){calls.data, calls.size};
	add_entry(store, head->tag, make_entry(fixed, fields));
	if (draft)
		drop_draft(store, draft);
}

void v8_store_add(struct v8_store *store, const struct memory *memory, struct bytes data)
{
	struct cursor cursor = cursor_over(data);
	struct v8_symbol_record record;

	if (!cursor_read(&cursor, &record, sizeof(record)))
		return;
	if (record.field < V8_FIELDS)
		add_piece(store, memory, &record, cursor_rest(&cursor));
	else if (record.kind <= V8_UNMAPPED)
		add_head(store, &record);
	if (store->draft_size > MAX_DRAFTS) {
		drop_drafts(store);
		store->has_dropped = true;
	}
	store->has_dropped |= generations_advance(&store->entries, V8_STORE_CAP, free);
}

bool v8_store_find(const struct v8_store *store, uint64_t tag, struct v8_item *out)
{
	const struct v8_entry *entry = generations_find(&store->entries, tag);
	const uint8_t *data;

	if (!entry)
		return false;
	*out = (struct v8_item){.kind = entry->kind,
				.parent = entry->parent,
				.start = entry->start,
				.anonymous = entry->anonymous};
	data = entry->data;
	for (size_t i = 0; i < V8_KEPT_FIELDS; data += entry->sizes[i++])
		out->fields[i] = (struct bytes){entry->sizes[i] ? data : NULL, entry->sizes[i]};
	return true;
}

/* The entry for the script whose item has this very name. Also gives that item. */
static void *find_by_name(const struct v8_store *store, struct tagged *table, const char *name,
			  struct v8_item *script)
{
	for (struct tagged *key = table; key; key = key->hh.next) {
		if (v8_store_find(store, key->tag, script) &&
		    (const char *)script->fields[V8_NAME].data == name)
			return key;
	}
	return NULL;
}

const struct v8_symbol_record *v8_store_find_unread(const struct v8_store *store, const char *name)
{
	struct v8_item script;
	const struct v8_unread *unread = find_by_name(store, store->unread, name, &script);

	return unread && !script.fields[V8_SOURCE].size ? &unread->piece : NULL;
}

struct v8_original *v8_store_find_waiting(const struct v8_store *store, const char *name,
					  struct v8_item *script)
{
	return find_by_name(store, store->originals.waiting, name, script);
}

void v8_store_settle_unread(struct v8_store *store, uint64_t tag, struct bytes source)
{
	CLEANUP(freep) struct v8_unread *unread = tagged_take(&store->unread, tag);
	struct v8_text lines = {0};
	struct v8_item script;

	if (unread && source.size && v8_store_find(store, tag, &script) &&
	    v8_text_find_lines(&lines, source, unread->piece.unit_size) == 0 &&
	    lines.out.size <= MAX_FIELD) {
		struct v8_entry fixed = {.key.tag = tag, .start = script.start, .kind = V8_SCRIPT};

		script.fields[V8_SOURCE] = (struct bytes){lines.out.data, lines.out.size};
		add_entry(store, tag, make_entry(fixed, script.fields));
		note_source_map(store, tag, &lines);
	}
	buffer_release(&lines.out);
	buffer_release(&lines.narrow);
}

size_t v8_store_size(const struct v8_store *store)
{
	size_t size = sizeof(*store) + generations_size(&store->entries) + store->draft_size +
		      v8_originals_size(&store->originals);

	for (const struct tagged *key = store->drafts; key; key = key->hh.next)
		size += ((const struct v8_draft *)key)->fields[V8_SOURCE].narrow.capacity;
	return size;
}

void v8_store_release(struct v8_store *store)
{
	while (store->unread)
		free(tagged_take(&store->unread, store->unread->tag));
	drop_drafts(store);
	generations_release(&store->entries, free);
	v8_originals_release(&store->originals);
	*store = (struct v8_store){0};
}
