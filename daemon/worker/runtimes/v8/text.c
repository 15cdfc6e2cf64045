#include "daemon/worker/runtimes/v8/text.h"

#include "bpf/runtimes/v8/layout.h"
#include "daemon/base/cursor.h"
#include "daemon/base/utf8.h"

#define REPLACEMENT_SIZE 3
#define LINE_SEPARATOR 0x2028
#define PARAGRAPH_SEPARATOR 0x2029

static uint16_t unit_at(struct bytes piece, size_t at, size_t unit_size)
{
	return unit_size == 1 ? piece.data[at] : piece.data[at] | piece.data[at + 1] << 8;
}

static int put_character(struct buffer *out, uint32_t point)
{
	char bytes[4];

	return buffer_append(out, bytes, utf8_put(bytes, point) - bytes);
}

/* A surrogate is written as the replacement character, which is taken back if its mate follows. */
int v8_text_convert(struct v8_text *text, struct bytes piece, size_t unit_size)
{
	int r = 0;

	for (size_t at = 0; r == 0 && at + unit_size <= piece.size; at += unit_size) {
		uint16_t unit = unit_at(piece, at, unit_size);
		uint32_t pair = utf16_join(text->last, unit);

		text->out.size -= pair ? REPLACEMENT_SIZE : 0;
		r = put_character(&text->out, pair ?: unit);
		text->last = r == 0 ? unit : 0;
		text->units += r == 0;
	}
	return r;
}

int v8_text_find_lines(struct v8_text *text, struct bytes piece, size_t unit_size)
{
	int r = text->out.size ? 0 : buffer_append(&text->out, &text->units, sizeof(text->units));
	struct buffer *narrow = &text->narrow;

	r = r
		    ?: array_reserve(&narrow->data, &narrow->capacity,
				     narrow->size + piece.size / unit_size + 1, 1);
	for (size_t at = 0; r == 0 && at + unit_size <= piece.size; at += unit_size) {
		uint16_t unit = unit_at(piece, at, unit_size);
		uint32_t next = text->units + 1;

		narrow->data[narrow->size++] = v8_text_narrow(unit);
		if (unit == '\n' && text->last == '\r')
			text->out.size -= sizeof(next);
		if (unit == '\n' || unit == '\r' || unit == LINE_SEPARATOR ||
		    unit == PARAGRAPH_SEPARATOR)
			r = buffer_append(&text->out, &next, sizeof(next));
		text->last = r == 0 ? unit : 0;
		text->units += r == 0;
	}
	return r;
}

uint32_t v8_line_of(struct bytes starts, uint32_t character)
{
	const size_t size = sizeof(character);

	return BISECT(i, starts.size / size, bytes_number(starts, i * size, size) <= character);
}

uint32_t v8_text_digest(const struct memory *memory, uint64_t address, uint64_t size)
{
	uint32_t digest = 0;
	uint64_t word;

	for (size_t i = 0; i < V8_SAMPLES && size >= sizeof(word); i++) {
		if (!memory_read(memory, address + v8_sample_at(size, i), &word, sizeof(word)))
			return 0;
		digest = v8_add_sample(digest, word);
	}
	return digest;
}
