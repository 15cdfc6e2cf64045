#include "daemon/worker/runtimes/v8/source_map.h"

#include <ctype.h>
#include <json.h>

#include "daemon/base/cursor.h"
#include "daemon/base/utf8.h"
#include "daemon/worker/runtimes/v8/url.h"

#define BASE64_BITS 6
#define VLQ_BITS 5
#define VLQ_MORE (1 << VLQ_BITS)
#define MAX_NAME 1024

/* From the end of a function's name to its parameters, as in `name = async function* (`. */
#define MAX_NAME_GAP 24

DEFINE_CLEANUP(json_object *, json_object_put)

/* Both are sorted by `character`. Texts are offsets in `strings`, where 0 is none. */
struct span {
	uint32_t character, file, line;
};

/* An identifier that may name a function. `character` is its end. */
struct renaming {
	uint32_t character, hash, name;
};

enum field {
	COLUMN,
	SOURCE,
	LINE,
	ORIGINAL_COLUMN,
	NAME,
	FIELDS
};

struct segment {
	int64_t fields[FIELDS];
	size_t count;
};

/* An array of the map, whose texts are copied when a segment first needs them. */
struct texts {
	json_object *array;
	size_t count;
	uint32_t *offsets;
};

/* A map, or one section of an index map. */
struct section {
	struct source_map *out;
	struct generated_text text;
	const char *path, *root;
	struct texts sources, names;
	uint64_t line, column; /* in the script; the column counts for the first line alone */
	struct renaming class_name;
};

static int base64_digit(uint8_t byte)
{
	if (isalpha(byte))
		return isupper(byte) ? byte - 'A' : byte - 'a' + 26;
	if (isdigit(byte))
		return byte - '0' + 52;
	return byte == '+' ? 62 : byte == '/' ? 63 : -1;
}

void base64_decode(char *text)
{
	uint32_t bits = 0, count = 0;
	char *to = text;

	for (int digit; (digit = base64_digit(*text)) >= 0; text++) {
		bits = bits << BASE64_BITS | digit;
		count += BASE64_BITS;
		if (count >= CHAR_BIT) {
			count -= CHAR_BIT;
			*to++ = (char)(bits >> count);
		}
	}
	*to = '\0';
}

/* Each field counts from its value in the segment before. */
static bool read_segment(const char **at, struct segment *segment)
{
	for (segment->count = 0; !strchr(",;", **at); segment->count++) {
		int64_t value = 0;
		int digit = VLQ_MORE;

		for (int shift = 0; digit & VLQ_MORE; shift += VLQ_BITS) {
			digit = base64_digit(*(*at)++);
			if (digit < 0 || shift > 32 || segment->count == FIELDS)
				return false;
			value |= (int64_t)(digit % VLQ_MORE) << shift;
		}
		value = segment->fields[segment->count] + (value & 1 ? -(value / 2) : value / 2);
		if (value < 0 || value >= INT32_MAX)
			return false;
		segment->fields[segment->count] = value;
	}
	return segment->count <= 1 || segment->count >= NAME;
}

static json_object *member(json_object *object, const char *key, json_type type)
{
	json_object *value = json_object_object_get(object, key);

	return json_object_is_type(value, type) ? value : NULL;
}

static bool open_texts(struct texts *texts, json_object *map, const char *key)
{
	texts->array = member(map, key, json_type_array);
	texts->count = texts->array ? json_object_array_length(texts->array) : 0;
	texts->offsets = calloc(texts->count + 1, sizeof(*texts->offsets));
	return texts->offsets;
}

static uint32_t keep_string(struct source_map *map, const char *text)
{
	size_t offset = map->strings.size;
	char copy[MAX_NAME + sizeof(CUT_MARK)];

	if ((size_t)snprintf(copy, sizeof(copy), "%s", text) > MAX_NAME)
		utf8_cut(copy, MAX_NAME);
	return *copy && buffer_append(&map->strings, copy, strlen(copy) + 1) == 0 ? offset : 0;
}

static uint32_t text_at(struct section *section, struct texts *texts, size_t index)
{
	char url[PATH_MAX], path[PATH_MAX];
	const char *root = section->root, *text;
	json_object *element;

	if (index >= texts->count)
		return 0;
	element = json_object_array_get_idx(texts->array, index);
	if (texts->offsets[index] || !json_object_is_type(element, json_type_string))
		return texts->offsets[index];
	text = json_object_get_string(element);
	if (texts == &section->sources) {
		snprintf(url, sizeof(url), "%s%s%s", root,
			 *root && root[strlen(root) - 1] != '/' ? "/" : "", text);
		text = url_resolve(section->path, url, path);
	}
	texts->offsets[index] = keep_string(section->out, text);
	return texts->offsets[index];
}

/* A span lasts until the next one, so one that repeats the last is left out. */
static bool add_span(struct source_map *map, struct span span)
{
	struct span *last = map->spans.size ? (struct span *)(map->spans.data + map->spans.size) - 1
					    : &(struct span){0};

	if (span.character < last->character ||
	    (span.file == last->file && span.line == last->line))
		return true;
	return buffer_append(&map->spans, &span, sizeof(span)) == 0;
}

static bool is_in_identifier(uint8_t byte)
{
	return isalnum(byte) || byte == '_' || byte == '$' || byte == '#';
}

static uint32_t hash_identifier(const void *bytes, size_t length)
{
	uint32_t hash = length;

	for (size_t i = 0; i < length; i++)
		hash = hash * 16777619 + ((const uint8_t *)bytes)[i];
	return hash;
}

static bool has_word(struct bytes text, size_t at, const char *word)
{
	return at <= text.size && strlen(word) <= text.size - at &&
	       !memcmp(text.data + at, word, strlen(word));
}

/*
 * Keeps the original name of an identifier before `(`, `=` or `:`. A constructor is called as its
 * class is, so it repeats the name of that.
 */
static bool add_renaming(struct section *section, size_t at, const struct segment *segment)
{
	struct bytes text = section->text.units;
	struct buffer *all = &section->out->renamings;
	struct renaming renaming = section->class_name;
	size_t end = at, next;

	while (end < text.size && end - at < MAX_NAME && is_in_identifier(text.data[end]))
		end++;
	next = end + has_word(text, end, " ");
	if (end == at || next >= text.size)
		return true;
	if (!has_word(text, at, "constructor(")) {
		bool is_class = has_word(text, at - strlen("class "), "class ") ||
				has_word(text, next, "=class") || has_word(text, next, "= class");

		if (segment->count <= NAME || !(is_class || strchr("(=:", text.data[next])))
			return true;
		renaming.hash = hash_identifier(text.data + at, end - at);
		renaming.name = text_at(section, &section->names, segment->fields[NAME]);
		if (is_class)
			section->class_name = renaming;
	}
	renaming.character = end;
	return !renaming.name || buffer_append(all, &renaming, sizeof(renaming)) == 0;
}

static int compare_columns(const void *a, const void *b)
{
	int64_t difference = ((const struct segment *)a)->fields[COLUMN] -
			     ((const struct segment *)b)->fields[COLUMN];

	return (difference > 0) - (difference < 0);
}

/* What comes before a line's first segment is unmapped, as the code of a bundler's helpers is. */
static bool add_line(struct section *section, struct segment *segments, size_t count)
{
	const size_t size = sizeof(uint32_t);
	struct bytes lines = section->text.lines, text = section->text.units;
	size_t start = bytes_number(lines, section->line * size, size) + section->column;
	size_t end = bytes_number(lines, (section->line + 1) * size, size) ?: text.size;
	size_t indented = start;
	bool ok = true;

	if (section->line >= lines.size / size)
		return !count;
	for (size_t i = 1; i < count; i++) {
		if (compare_columns(&segments[i - 1], &segments[i]) > 0)
			qsort(segments, count, sizeof(*segments), compare_columns);
	}
	while (indented < end && indented < text.size && isspace(text.data[indented]))
		indented++;
	if (indented < (count ? start + segments->fields[COLUMN] : end))
		ok = add_span(section->out, (struct span){.character = start});
	for (size_t i = 0; ok && i < count && start + segments[i].fields[COLUMN] < end; i++) {
		const int64_t *fields = segments[i].fields;
		struct span span = {.character = start + fields[COLUMN]};

		if (segments[i].count > 1)
			span.file = text_at(section, &section->sources, fields[SOURCE]);
		span.line = span.file ? fields[LINE] + 1 : 0;
		ok = add_span(section->out, span) &&
		     add_renaming(section, span.character, &segments[i]);
	}
	return ok;
}

static bool read_mappings(struct section *section, const char *at)
{
	CLEANUP(buffer_release) struct buffer line = {0};
	struct segment segment = {0};

	do {
		if (!read_segment(&at, &segment) ||
		    (segment.count && buffer_append(&line, &segment, sizeof(segment)) < 0))
			return false;
		if (*at == ',')
			continue;
		if (!add_line(section, (struct segment *)line.data, line.size / sizeof(segment)))
			return false;
		section->line++;
		section->column = segment.fields[COLUMN] = 0;
		line.size = 0;
	} while (*at++);
	return true;
}

/* Returns the line after the last that it describes, or 0 if it is not valid. */
static uint64_t read_section(struct section section, json_object *map, json_object *offset)
{
	const char *mappings = json_object_get_string(member(map, "mappings", json_type_string));
	bool ok;

	section.root = json_object_get_string(member(map, "sourceRoot", json_type_string)) ?: "";
	section.line = (uint32_t)json_object_get_int(member(offset, "line", json_type_int));
	section.column = (uint32_t)json_object_get_int(member(offset, "column", json_type_int));
	ok = mappings && open_texts(&section.sources, map, "sources") &&
	     open_texts(&section.names, map, "names") && read_mappings(&section, mappings);
	free(section.sources.offsets);
	free(section.names.offsets);
	return ok ? section.line : 0;
}

/* The lines from `from` up to `to` have no segments. */
static bool add_gap(struct section section, uint64_t from, uint64_t to)
{
	section.line = from;
	return from >= to || from >= section.text.lines.size / sizeof(uint32_t) ||
	       add_span(section.out,
			(struct span){bytes_number(section.text.lines, from * sizeof(uint32_t),
						   sizeof(uint32_t)),
				      0, 0});
}

static bool read_sections(struct section whole, json_object *map)
{
	json_object *sections = member(map, "sections", json_type_array);
	uint64_t line = sections ? 0 : read_section(whole, map, NULL);

	for (size_t i = 0; sections && i < json_object_array_length(sections); i++) {
		json_object *section = json_object_array_get_idx(sections, i);
		json_object *offset = member(section, "offset", json_type_object);
		uint32_t first = json_object_get_int(member(offset, "line", json_type_int));

		if ((uint64_t)first + 1 < line || !add_gap(whole, line, first))
			return false;
		line = read_section(whole, member(section, "map", json_type_object), offset);
		if (!line)
			return false;
	}
	return line && add_gap(whole, line, UINT64_MAX);
}

bool source_map_parse(const char *json, const char *path, struct generated_text text,
		      struct source_map *out)
{
	/* A byte order mark may come first, or a line that keeps browsers from running it. */
	CLEANUP(json_object_putp) json_object *map = json_tokener_parse(strchrnul(json, '{'));

	*out = (struct source_map){0};
	if (json_object_get_int(member(map, "version", json_type_int)) == 3 &&
	    buffer_append(&out->strings, "", 1) == 0 &&
	    read_sections((struct section){.out = out, .text = text, .path = path}, map))
		return true;
	source_map_release(out);
	return false;
}

/* V8 may have inferred a longer name, such as `object.name`, whose end is the identifier. */
static const char *original_name(const struct source_map *map, uint32_t start, const char *name)
{
	const struct renaming *all = (const struct renaming *)map->renamings.data;
	size_t after = BISECT(i, map->renamings.size / sizeof(*all), all[i].character <= start);
	size_t length = strlen(name), from = length;

	while (from && is_in_identifier(name[from - 1]))
		from--;
	for (; after && start - all[after - 1].character <= MAX_NAME_GAP; after--) {
		const char *original = (const char *)map->strings.data + all[after - 1].name;

		if (all[after - 1].hash == hash_identifier(name + from, length - from))
			return strcmp(original, name + from) ? original : name;
	}
	return name;
}

void source_map_apply(const struct source_map *map, int32_t start, int32_t character,
		      struct object_symbol *symbol)
{
	const struct span *spans = (const struct span *)map->spans.data;
	int64_t at = character < 0 ? start : character;
	size_t after = BISECT(i, map->spans.size / sizeof(*spans), spans[i].character <= at);

	if (symbol->function && start >= 0)
		symbol->function = original_name(map, start, symbol->function);
	if (!after || !spans[after - 1].file)
		return;
	symbol->file = (const char *)map->strings.data + spans[after - 1].file;
	symbol->line = character < 0 ? 0 : spans[after - 1].line;
}

size_t source_map_size(const struct source_map *map)
{
	return map->spans.capacity + map->renamings.capacity + map->strings.capacity;
}

void source_map_release(struct source_map *map)
{
	buffer_release(&map->spans);
	buffer_release(&map->renamings);
	buffer_release(&map->strings);
}
