#include "daemon/worker/runtimes/v8/wasm_code.h"

#include "daemon/worker/runtimes/v8/wasm_names.h"

/* How far each object is searched, in words. */
#define INSTANCE_WORDS 48
#define DESTRUCTOR_WORDS 8
#define MODULE_WORDS 64
#define CONTAINER_WORDS 40
#define CODE_WORDS 10

/* A WasmModuleObject starts with a Managed, whose destructor points to a shared pointer. */
#define OBJECT_MANAGED 24
#define MANAGED_DESTRUCTOR 8

/* The shared pointer to a module's contents comes just before its jump table. */
#define CONTENTS_BEFORE_TABLE (2ULL * V8_WORD)

#define CODE_MODULE 0
#define CODE_START 8

/* The tables are the relocations, positions, inlinings, deoptimisation data and traps. */
#define MIN_TABLES 3
#define MAX_TABLES 5

/* A node of a std::map has its links first, but libstdc++ and libc++ order them differently. */
#define NODE_KEY 32
#define NODE_VALUE 40
#define MAX_TREE_HEIGHT 48
static const uint8_t left_links[] = {16, 0};

#define MAX_CODES (1 << 22)

static uint64_t field_of(const struct memory *memory, uint64_t object, uint64_t offset)
{
	return memory_word(memory, object - V8_OBJECT_TAG + offset);
}

static uint32_t int_at(const struct memory *memory, uint64_t address)
{
	return memory_number(memory, address, sizeof(uint32_t));
}

/* Saves reads that would fail. */
static uint64_t follow(const struct memory *memory, uint64_t pointer, uint64_t offset)
{
	return pointer >> 16 && pointer % V8_WORD == 0 ? memory_word(memory, pointer + offset) : 0;
}

uint16_t v8_type_of(const struct memory *memory, uint64_t object)
{
	uint64_t map = follow(memory, object - V8_OBJECT_TAG, 0);

	if (map % V8_WORD != V8_OBJECT_TAG)
		return V8_NO_TYPE;
	return memory_number(memory, map - V8_OBJECT_TAG + V8_MAP_TYPE, sizeof(uint16_t));
}

/* The object itself if it has this type, or else its first field that has, or 0. */
static uint64_t find_of_type(const struct memory *memory, uint64_t object, uint16_t type)
{
	for (uint64_t i = 0; object && type != V8_NO_TYPE && i < INSTANCE_WORDS; i++) {
		uint64_t found = i ? field_of(memory, object, i * V8_WORD) : object;

		if (v8_type_of(memory, found) == type)
			return found;
	}
	return 0;
}

/* A jump table has a size, then the sizes of its tables, which are 0, and then the index -1. */
static bool measure_code(const struct memory *memory, uint64_t code, struct v8_wasm_module *module)
{
	uint32_t zeros = 0;

	for (uint32_t at = 2 * V8_WORD; at < CODE_WORDS * V8_WORD; at += sizeof(uint32_t)) {
		uint32_t value = int_at(memory, code + at);

		if (value == UINT32_MAX && zeros >= MIN_TABLES && zeros <= MAX_TABLES) {
			module->index_offset = at;
			module->size_offset = at - (zeros + 1) * sizeof(value);
			return module->size_offset % V8_WORD == 0;
		}
		zeros = value ? 0 : zeros + 1;
	}
	return false;
}

static bool read_module(const struct memory *memory, uint64_t address, struct v8_wasm_module *out)
{
	for (uint64_t at = CONTENTS_BEFORE_TABLE; address && at < MODULE_WORDS * V8_WORD;
	     at += V8_WORD) {
		uint64_t code = follow(memory, address, at), contents;

		if (follow(memory, code, CODE_MODULE) != address)
			continue;
		contents = memory_word(memory, address + at - CONTENTS_BEFORE_TABLE);
		out->address = address;
		out->jump_table = memory_word(memory, code + CODE_START);
		out->containers = address + at;
		out->contents = (struct v8_span){follow(memory, contents, 0),
						 follow(memory, contents, V8_WORD)};
		if (int_at(memory, out->contents.address) == V8_WASM_MAGIC)
			return measure_code(memory, code, out);
	}
	return false;
}

bool v8_find_wasm_module(const struct v8_layout *layout, const struct memory *memory,
			 uint64_t instance, struct v8_wasm_module *out)
{
	uint64_t object, destructor;

	/* Versions that have a constant for this type have only its trusted data in the frame. */
	if (layout->wasm_instance_type != V8_NO_TYPE)
		instance = find_of_type(memory, instance, layout->wasm_instance_type);
	object = find_of_type(memory, instance, layout->wasm_module_type);
	out->script = find_of_type(memory, object, layout->script_type);
	if (!out->script)
		return false;
	destructor = field_of(memory, field_of(memory, object, OBJECT_MANAGED), MANAGED_DESTRUCTOR);
	for (uint64_t i = 0; i < DESTRUCTOR_WORDS; i++) {
		if (read_module(memory, follow(memory, follow(memory, destructor, i * V8_WORD), 0),
				out))
			return true;
	}
	return false;
}

struct search {
	const struct v8_wasm_module *module;
	const struct memory *memory;
	uint64_t address;
};

static bool is_code(const struct search *search, uint64_t code)
{
	return follow(search->memory, code, CODE_MODULE) == search->module->address;
}

static uint64_t start_of(const struct search *search, uint64_t code)
{
	return follow(search->memory, code, CODE_START);
}

static bool is_wanted(const struct search *search, uint64_t code)
{
	return is_code(search, code) &&
	       search->address - start_of(search, code) <
		       int_at(search->memory, code + search->module->size_offset);
}

/* The map is by address. */
static uint64_t search_map(const struct search *search, uint64_t node, uint64_t left_link)
{
	for (int i = 0; i < MAX_TREE_HEIGHT; i++) {
		uint64_t code = follow(search->memory, node, NODE_VALUE);
		bool is_after;

		if (!is_code(search, code))
			break;
		if (is_wanted(search, code))
			return code;
		is_after = search->address > memory_word(search->memory, node + NODE_KEY);
		node = memory_word(search->memory, node + left_link + (is_after ? V8_WORD : 0));
	}
	return 0;
}

/*
 * Code waits in a vector until V8 next needs the map. It is nearly in the order of its addresses,
 * so the search spreads out from where it would be.
 */
static uint64_t search_vector(const struct search *search, uint64_t first, uint64_t end)
{
	const struct memory *memory = search->memory;
	uint64_t count = (end - first) / V8_WORD, middle;

	if (count > MAX_CODES || !count || !is_code(search, follow(memory, first, 0)))
		return 0;
	middle = BISECT(i, count,
			start_of(search, memory_word(memory, first + i * V8_WORD)) <=
				search->address);
	for (uint64_t step = 1; step <= 2 * count; step++) {
		uint64_t i = step % 2 ? middle - 1 - step / 2 : middle - 1 + step / 2, code;

		if (i >= count)
			continue;
		if (!memory_read(memory, first + i * V8_WORD, &code, sizeof(code)))
			break;
		if (is_wanted(search, code))
			return code;
	}
	return 0;
}

static uint64_t search_containers(const struct search *search)
{
	uint64_t words[CONTAINER_WORDS], code = 0;

	if (!memory_read(search->memory, search->module->containers, words, sizeof(words)))
		return 0;
	for (size_t i = 0; i + 2 < ARRAY_SIZE(words) && !code; i++) {
		for (size_t j = 0; j < ARRAY_SIZE(left_links) && !code; j++)
			code = search_map(search, words[i], left_links[j]);
		if (!code && words[i + 1] <= words[i + 2])
			code = search_vector(search, words[i], words[i + 1]);
	}
	return code;
}

bool v8_find_wasm_code(const struct v8_wasm_module *module, const struct memory *memory,
		       uint64_t address, struct v8_wasm_code *out)
{
	const struct search search = {module, memory, address};
	uint64_t code = search_containers(&search);
	uint32_t tables = (module->index_offset - module->size_offset) / sizeof(uint32_t) - 1;
	struct {
		uint64_t tables; /* one after the other, but the traps first */
		uint32_t size, sizes[MAX_TABLES + 1];
	} fields;

	if (!code ||
	    !memory_read(memory, code + module->size_offset - V8_WORD, &fields, sizeof(fields)))
		return false;
	out->function = fields.sizes[tables];
	out->instructions = (struct v8_span){start_of(&search, code), fields.size};
	out->positions = (struct v8_span){
		fields.tables + fields.sizes[tables - 1] + fields.sizes[0], fields.sizes[1]};
	out->inlinings = (struct v8_span){out->positions.address + out->positions.size,
					  tables > MIN_TABLES ? fields.sizes[2] : 0};
	return true;
}
