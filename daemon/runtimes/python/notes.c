#include "daemon/runtimes/python/notes.h"

#include <uthash.h>

#include "bpf/runtimes/python/layout.h"
#include "daemon/cfi/cursor.h"
#include "daemon/runtimes/python/lines.h"

#define CUT_MARK "..."
#define REPLACEMENT_CHARACTER 0xfffd

struct python_code {
	UT_hash_handle hh;
	uint64_t tag;
	int32_t first_line;
	bool has_lines, lines_are_cut;
	char *texts[PYTHON_LINES]; /* the fields before it, as UTF-8; NULL if unknown */
	struct buffer lines;
};

/* Python keeps a byte of a path that is not UTF-8 as one of these, and we give the byte back. */
static bool is_escaped_byte(uint32_t point)
{
	return point >= 0xdc80 && point <= 0xdcff;
}

static char *put_character(char *to, uint32_t point)
{
	static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
	int more;

	if (is_escaped_byte(point))
		more = 0;
	else if (!point || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
		more = 2, point = REPLACEMENT_CHARACTER;
	else
		more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
	*to++ = (char)(leads[more] | point >> (6 * more));
	while (more--)
		*to++ = (char)(0x80 | ((point >> (6 * more)) & 0x3f));
	return to;
}

/* Returns NULL for what is empty or no string. */
static char *decode_text(const struct python_note *note, struct bytes piece)
{
	char text[(size_t)3 * PYTHON_MAX_TEXT + sizeof(CUT_MARK)], *end = text;
	struct cursor characters = cursor_over(piece);
	size_t size = note->char_size;

	if (!piece.size || piece.size > PYTHON_MAX_TEXT || (size != 1 && size != 2 && size != 4))
		return NULL;
	while (characters.left >= size)
		end = put_character(end, cursor_unsigned(&characters, size));
	if (note->size > piece.size)
		end = mempcpy(end, CUT_MARK, strlen(CUT_MARK));
	return strndup(text, end - text);
}

/* Two CPUs may send the same notes at once, so a piece may be known. Returns the bytes added. */
static size_t add_piece(struct python_code *code, const struct python_note *note,
			struct bytes piece)
{
	size_t before = code->lines.capacity;

	if (note->field < PYTHON_LINES && !code->texts[note->field]) {
		code->texts[note->field] = decode_text(note, piece);
		return code->texts[note->field] ? strlen(code->texts[note->field]) + 1 : 0;
	}
	if (note->field == PYTHON_LINES && note->offset == code->lines.size &&
	    note->offset + piece.size <= PYTHON_MAX_LINES &&
	    buffer_append(&code->lines, piece.data, piece.size) == 0) {
		code->has_lines = true;
		code->lines_are_cut = note->size > code->lines.size;
	}
	return code->lines.capacity - before;
}

static void free_codes(struct python_code *codes)
{
	struct python_code *code = codes, *next;

	HASH_CLEAR(hh, codes);
	for (; code; code = next) {
		next = code->hh.next;
		free(code->texts[PYTHON_NAME]);
		free(code->texts[PYTHON_FILE]);
		buffer_release(&code->lines);
		free(code);
	}
}

static struct python_code *find_code(struct python_code *codes, uint64_t tag)
{
	struct python_code *code;

	HASH_FIND(hh, codes, &tag, sizeof(tag), code);
	return code;
}

static struct python_code *find_in_both(const struct python_notes *notes, uint64_t tag)
{
	struct python_code *code = find_code(notes->current, tag);

	return code ? code : find_code(notes->previous, tag);
}

static struct python_code *add_code(struct python_notes *notes, const struct python_note *note)
{
	struct python_code *code = calloc(1, sizeof(*code));

	if (!code)
		return NULL;
	code->tag = note->tag;
	code->first_line = note->first_line;
	HASH_ADD(hh, notes->current, tag, sizeof(code->tag), code);
	notes->size += sizeof(*code);
	return code;
}

bool python_notes_add(struct python_notes *notes, struct bytes data)
{
	struct python_note note;
	struct python_code *code;

	if (data.size < sizeof(note))
		return false;
	memcpy(&note, data.data, sizeof(note));
	/* A round may end between the notes of one code object. */
	code = note.field == PYTHON_NAME ? find_code(notes->current, note.tag)
					 : find_in_both(notes, note.tag);
	if (!code && note.field == PYTHON_NAME)
		code = add_code(notes, &note);
	if (code)
		notes->size += add_piece(
			code, &note,
			(struct bytes){data.data + sizeof(note), data.size - sizeof(note)});
	if (notes->size < PYTHON_NOTES_CAP)
		return false;
	free_codes(notes->previous);
	*notes = (struct python_notes){.previous = notes->current};
	return true;
}

static uint32_t line_of(const struct python_code *code, uint32_t detail, uint32_t minor)
{
	struct python_lines lines = {
		{code->lines.data, code->lines.size}, code->first_line, minor, code->lines_are_cut};

	if (!detail)
		return code->first_line > 0 ? code->first_line : 0;
	if (!code->has_lines || detail >= PYTHON_NO_INSTRUCTION)
		return 0;
	return python_line_at(&lines, detail - 1);
}

bool python_notes_find(const struct python_notes *notes, uint64_t tag, uint32_t detail,
		       uint32_t minor, struct object_symbol *out)
{
	const struct python_code *code = find_code(notes->current, tag);
	const struct python_code *earlier = find_code(notes->previous, tag);

	/* The repeat may not be whole yet. */
	if (earlier && (!code || code->lines.size <= earlier->lines.size))
		code = earlier;
	if (!code)
		return false;
	*out = (struct object_symbol){code->texts[PYTHON_NAME], code->texts[PYTHON_FILE],
				      line_of(code, detail, minor)};
	return true;
}

void python_notes_release(struct python_notes *notes)
{
	free_codes(notes->current);
	free_codes(notes->previous);
	*notes = (struct python_notes){0};
}
