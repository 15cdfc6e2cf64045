#include "daemon/worker/runtimes/v8/wasm.h"

#include <stdio.h>
#include <sys/param.h>

#include "daemon/base/cursor.h"
#include "daemon/base/utf8.h"
#include "daemon/worker/runtimes/v8/text.h"
#include "daemon/worker/runtimes/v8/wasm_calls.h"

#define PLACES_CAP (4 * MIB) /* of one generation */
#define MAX_PLACE_SIZE 64
#define MAX_KEPT_NAMES (16 * MIB) /* beside those of the latest module */
#define MAX_STRING_PIECES 16

/* V8's traces put all of a module on this line. */
#define LINE 1

struct place {
	struct tagged key;
	uint64_t address, instance;
	uint8_t size;
	bool interrupted;
	size_t count; /* 0 until it has been read */
	struct run {
		uint8_t start;
		const struct object_names *names;
	} *runs;
};

/* What all names of a place are made from. */
struct origin {
	const struct v8_wasm_names *names;
	const char *file;
	uint32_t line;
};

static void clear_runs(struct place *place)
{
	while (place->count)
		object_names_unref(place->runs[--place->count].names);
	free(TAKE_PTR(place->runs));
}

static void free_place(void *place)
{
	clear_runs(place);
	free(place);
}

static size_t names_size(const struct v8_wasm_names *names)
{
	return names->list.capacity + names->offsets.capacity;
}

static void forget_module(struct v8_named_module *module)
{
	v8_wasm_names_release(&module->names);
	*module = (struct v8_named_module){0};
}

static const struct v8_wasm_names *find_names(struct v8_wasm *wasm, const struct memory *memory,
					      const struct v8_wasm_module *module)
{
	struct v8_named_module *modules = wasm->modules, found;
	size_t at = 0, kept = 0;

	while (at < V8_WASM_MODULES - 1 && (modules[at].address != module->address ||
					    modules[at].jump_table != module->jump_table))
		at++;
	found = modules[at];
	memmove(modules + 1, modules, at * sizeof(*modules));
	modules[0] = found;
	if (found.address == module->address && found.jump_table == module->jump_table)
		return &modules->names;
	forget_module(modules);
	for (size_t i = 1; i < V8_WASM_MODULES; i++) {
		kept += names_size(&modules[i].names);
		if (kept > MAX_KEPT_NAMES)
			forget_module(&modules[i]);
	}
	if (!v8_wasm_names_read(&modules->names, memory, module->contents.address,
				module->contents.size)) {
		forget_module(modules);
		return NULL;
	}
	modules->address = module->address;
	modules->jump_table = module->jump_table;
	return &modules->names;
}

/* V8 joins a module's name from a few flat strings. Any other shape gives nothing. */
static bool read_string(const struct memory *memory, uint64_t string, struct v8_text *out)
{
	uint64_t waiting[MAX_STRING_PIECES + 1] = {string};
	size_t count = 1;

	for (int i = 0; count && i < MAX_STRING_PIECES; i++) {
		uint16_t type = v8_type_of(memory, waiting[--count]), units[V8_MAX_NAME];
		uint64_t at = waiting[count] - V8_OBJECT_TAG, shape = type & V8_STRING_SHAPE;
		size_t unit_size = type & V8_STRING_ONE_BYTE ? 1 : 2, size;

		if (type >= V8_FIRST_NONSTRING)
			return false;
		if (shape == V8_STRING_PAIR)
			waiting[count++] = memory_word(memory, at + V8_STRING_SECOND);
		if (shape == V8_STRING_PAIR || shape == V8_STRING_THIN) {
			waiting[count++] = memory_word(memory, at + V8_STRING_FIRST);
			continue;
		}
		size = unit_size * memory_number(memory, at + V8_STRING_LENGTH, sizeof(uint32_t));
		if (shape != V8_STRING_FLAT || size > unit_size * (V8_MAX_NAME - out->units) ||
		    !memory_read(memory, at + V8_STRING_FIRST, units, size) ||
		    v8_text_convert(out, (struct bytes){(uint8_t *)units, size}, unit_size) < 0)
			return false;
	}
	return !count && out->units && buffer_append(&out->out, "", 1) == 0;
}

static bool is_text(const char *text, size_t size)
{
	size_t at = 0, length = 1;

	for (; text[at] && length; at += length)
		length = utf8_char_length(text + at);
	return size && at == size;
}

/* V8 ignores a name that is not UTF-8. */
static void write_name(const struct v8_wasm_names *names, uint32_t function,
		       char out[V8_MAX_NAME + sizeof(CUT_MARK) + 1])
{
	struct bytes name = v8_wasm_names_find(names, function);
	size_t size = MIN(name.size, V8_MAX_NAME + 1);

	if (size)
		memcpy(out, name.data, size);
	out[size] = '\0';
	if (size > V8_MAX_NAME)
		size = utf8_cut(out, V8_MAX_NAME);
	if (!is_text(out, size))
		(void)snprintf(out, V8_MAX_NAME, "wasm-function[%u]", function);
}

static bool add_run(struct place *place, uint8_t start, const struct origin *origin,
		    const struct v8_wasm_calls *calls)
{
	char texts[ARRAY_SIZE(calls->functions)][V8_MAX_NAME + sizeof(CUT_MARK) + 1];
	struct object_symbol symbols[ARRAY_SIZE(calls->functions)];
	struct run *runs = reallocarray(place->runs, place->count + 1, sizeof(*runs));
	const struct object_names *names;

	if (!runs)
		return false;
	place->runs = runs;
	for (size_t i = 0; i < calls->count; i++) {
		write_name(origin->names, calls->functions[i], texts[i]);
		symbols[i] = (struct object_symbol){texts[i], origin->file, origin->line};
	}
	names = object_names_copy(
		&(struct object_names){.count = calls->count, .symbols = symbols});
	if (names)
		runs[place->count++] = (struct run){start, names};
	return names;
}

static bool add_runs(struct place *place, struct v8_info *info, const struct memory *memory,
		     const struct v8_wasm_code *code, const struct origin *origin)
{
	uint64_t size = code->inlinings.size ? code->positions.size + code->inlinings.size : 0;
	CLEANUP(freep) uint8_t *data = size <= 2ULL * V8_MAX_TABLE ? malloc(size + 1) : NULL;
	struct v8_wasm_tables tables = {.function = code->function};
	struct v8_wasm_calls calls, last = {0};

	if (!data || !memory_read(memory, code->positions.address, data, size))
		return false;
	if (size) {
		tables.positions = (struct bytes){data, code->positions.size};
		tables.inlinings =
			(struct bytes){data + code->positions.size, code->inlinings.size};
		v8_learn_from_positions(info, tables.positions, code->instructions.size);
	}
	for (uint8_t at = 0; at < (size ? place->size : 1); at++, last = calls) {
		if (!v8_wasm_calls_at(info, &tables,
				      (int64_t)(place->address - code->instructions.address) + at,
				      place->interrupted, &calls))
			return false;
		if ((calls.count != last.count || memcmp(calls.functions, last.functions,
							 calls.count * sizeof(uint32_t)) != 0) &&
		    !add_run(place, at, origin, &calls))
			return false;
	}
	return true;
}

static void read_place(struct v8_wasm *wasm, struct v8_info *info, const struct memory *process,
		       struct place *place)
{
	const struct v8_layout *layout = &info->layout;
	struct memory_cache cache;
	const struct memory *memory = memory_cache_open(&cache, process);
	struct v8_wasm_module module;
	struct v8_wasm_code code;
	struct v8_text file = {0};
	struct origin origin;
	uint64_t script;

	/* A stub has the index -1. */
	if (!v8_find_wasm_module(layout, memory, place->instance, &module) ||
	    !v8_find_wasm_code(&module, memory, place->address, &code) || code.function > INT32_MAX)
		return;
	script = module.script - V8_OBJECT_TAG;
	origin = (struct origin){.names = find_names(wasm, memory, &module)};
	if (read_string(memory, memory_word(memory, script + layout->script_name), &file))
		origin.file = (const char *)file.out.data;
	/* Code in asm.js is compiled as WebAssembly too, but has a source with lines of its own. */
	if (v8_type_of(memory, memory_word(memory, script + layout->script_source)) >=
	    V8_FIRST_NONSTRING)
		origin.line = LINE;
	if (origin.names && !add_runs(place, info, memory, &code, &origin))
		clear_runs(place);
	buffer_release(&file.out);
	for (size_t i = 0; i < place->count; i++)
		wasm->places.size += sizeof(struct run) + object_names_size(place->runs[i].names);
}

bool v8_wasm_add(struct v8_wasm *wasm, struct v8_info *info, const struct memory *memory,
		 struct bytes data)
{
	struct cursor cursor = cursor_over(data);
	struct v8_symbol_record record;
	struct place *place;

	if (!cursor_read(&cursor, &record, sizeof(record)) || record.field != V8_PLACE)
		return false;
	wasm->has_dropped |= generations_advance(&wasm->places, PLACES_CAP, free_place);
	place = tagged_find(wasm->places.current, record.tag);
	if (!place) {
		place = calloc(1, sizeof(*place));
		if (!place)
			return true;
		*place = (struct place){.key.tag = record.tag,
					.address = record.place,
					.size = MIN(record.place_size, MAX_PLACE_SIZE),
					.interrupted = record.interrupted};
		generations_add(&wasm->places, &place->key, sizeof(*place));
	}
	place->instance = record.instance;
	if (!place->count)
		read_place(wasm, info, memory, place);
	return true;
}

int v8_wasm_name(struct v8_wasm *wasm, struct v8_info *info, const struct memory *memory,
		 uint64_t tag, uint32_t detail, const struct object_names **out)
{
	struct place *place = tagged_find(wasm->places.current, tag);
	size_t count;

	/* V8 may have been changing its containers when the record came. */
	if (place && !place->count)
		read_place(wasm, info, memory, place);
	if (!place || !place->count)
		place = tagged_find(wasm->places.previous, tag);
	count = place ? BISECT(i, place->count, place->runs[i].start < detail) : 0;
	if (!count)
		return -ENOENT;
	*out = object_names_ref(place->runs[count - 1].names);
	return 0;
}

size_t v8_wasm_size(const struct v8_wasm *wasm)
{
	size_t size = generations_size(&wasm->places);

	for (size_t i = 0; i < V8_WASM_MODULES; i++)
		size += names_size(&wasm->modules[i].names);
	return size;
}

void v8_wasm_release(struct v8_wasm *wasm)
{
	generations_release(&wasm->places, free_place);
	for (size_t i = 0; i < V8_WASM_MODULES; i++)
		forget_module(&wasm->modules[i]);
}
