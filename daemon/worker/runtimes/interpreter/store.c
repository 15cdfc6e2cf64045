#include "daemon/worker/runtimes/interpreter/store.h"

#include "daemon/base/utf8.h"
#include "daemon/base/cursor.h"

struct table {
	struct buffer content;
	bool is_known, is_cut;
};

struct interpreter_entry {
	struct tagged key;
	int32_t first_line;
	uint16_t traits;
	char *texts[INTERPRETER_LINES]; /* the fields before it */
	struct table tables[INTERPRETER_FIELDS - INTERPRETER_LINES];
};

/* Among code points, a byte that is not UTF-8 is kept as one of these. We give the byte back. */
static bool is_escaped_byte(uint32_t point)
{
	return point >= 0xdc80 && point <= 0xdcff;
}

static char *put_character(char *to, uint32_t point)
{
	if (!is_escaped_byte(point))
		return utf8_put(to, point);
	*to = (char)point;
	return to + 1;
}

char *interpreter_decode_text(const struct interpreter_symbol_record *record, struct bytes piece)
{
	char text[(size_t)3 * INTERPRETER_MAX_TEXT + sizeof(CUT_MARK)], *end = text;
	struct cursor characters = cursor_over(piece);
	bool is_bytes = record->encoding == INTERPRETER_BYTES;
	size_t size = is_bytes ? 1 : record->encoding;

	if (!piece.size || piece.size > INTERPRETER_MAX_TEXT ||
	    (size != 1 && size != 2 && size != 4))
		return NULL;
	while (characters.left >= size) {
		uint32_t point = cursor_unsigned(&characters, size);

		if (is_bytes && point)
			*end++ = (char)point;
		else
			end = put_character(end, point);
	}
	if (record->size > piece.size)
		end = mempcpy(end, CUT_MARK, strlen(CUT_MARK));
	return strndup(text, end - text);
}

static size_t add_to_table(struct table *table, const struct interpreter_symbol_record *record,
			   struct bytes piece)
{
	size_t before = table->content.capacity;

	if (record->offset == table->content.size &&
	    record->offset + piece.size <= INTERPRETER_MAX_TABLE &&
	    buffer_append(&table->content, piece.data, piece.size) == 0) {
		table->is_known = true;
		table->is_cut = record->size > table->content.size;
	}
	return table->content.capacity - before;
}

/* Two CPUs may send the same records at once, so a piece may be known. Returns the bytes added. */
static size_t add_piece(struct interpreter_entry *code,
			const struct interpreter_symbol_record *record, struct bytes piece)
{
	if (record->field >= INTERPRETER_FIELDS)
		return 0;
	if (record->field >= INTERPRETER_LINES)
		return add_to_table(&code->tables[record->field - INTERPRETER_LINES], record,
				    piece);
	if (code->texts[record->field])
		return 0;
	code->texts[record->field] = interpreter_decode_text(record, piece);
	return code->texts[record->field] ? strlen(code->texts[record->field]) + 1 : 0;
}

static void free_code(void *entry)
{
	struct interpreter_entry *code = entry;

	for (size_t i = 0; i < ARRAY_SIZE(code->texts); i++)
		free(code->texts[i]);
	for (size_t i = 0; i < ARRAY_SIZE(code->tables); i++)
		buffer_release(&code->tables[i].content);
	free(code);
}

static struct interpreter_entry *add_code(struct interpreter_store *store,
					  const struct interpreter_symbol_record *record)
{
	struct interpreter_entry *code = calloc(1, sizeof(*code));

	if (!code)
		return NULL;
	code->key.tag = record->tag;
	code->first_line = record->first_line;
	code->traits = record->traits;
	generations_add(&store->codes, &code->key, sizeof(*code));
	return code;
}

bool interpreter_store_add(struct interpreter_store *store, struct bytes data)
{
	struct cursor cursor = cursor_over(data);
	struct interpreter_symbol_record record;
	struct interpreter_entry *code;

	if (!cursor_read(&cursor, &record, sizeof(record)))
		return false;
	/* A generation may end between the records of one piece of code. */
	code = record.field == INTERPRETER_NAME ? tagged_find(store->codes.current, record.tag)
						: generations_find(&store->codes, record.tag);
	if (!code && record.field == INTERPRETER_NAME)
		code = add_code(store, &record);
	if (code)
		store->codes.size += add_piece(code, &record, cursor_rest(&cursor));
	return generations_advance(&store->codes, INTERPRETER_STORE_CAP, free_code);
}

/* Grows with each piece that arrives. */
static size_t amount_known(const struct interpreter_entry *code)
{
	size_t amount = 0;

	for (size_t i = 0; i < ARRAY_SIZE(code->texts); i++)
		amount += code->texts[i] != NULL;
	for (size_t i = 0; i < ARRAY_SIZE(code->tables); i++)
		amount += code->tables[i].content.size;
	return amount;
}

static struct interpreter_table table_of(const struct interpreter_entry *code,
					 enum interpreter_field field)
{
	const struct table *table = &code->tables[field - INTERPRETER_LINES];

	return (struct interpreter_table){
		{table->content.data, table->content.size}, table->is_known, table->is_cut};
}

bool interpreter_store_find(const struct interpreter_store *store, uint64_t tag,
			    struct interpreter_code *out)
{
	const struct interpreter_entry *code = tagged_find(store->codes.current, tag);
	const struct interpreter_entry *earlier = tagged_find(store->codes.previous, tag);

	/* The copy that was sent again may not be complete yet. */
	if (earlier && (!code || amount_known(code) <= amount_known(earlier)))
		code = earlier;
	if (!code)
		return false;
	*out = (struct interpreter_code){.name = code->texts[INTERPRETER_NAME],
					 .scope = code->texts[INTERPRETER_SCOPE],
					 .file = code->texts[INTERPRETER_FILE],
					 .lines = table_of(code, INTERPRETER_LINES),
					 .index = table_of(code, INTERPRETER_INDEX),
					 .first_line = code->first_line,
					 .traits = code->traits};
	return true;
}

void interpreter_store_release(struct interpreter_store *store)
{
	generations_release(&store->codes, free_code);
}
