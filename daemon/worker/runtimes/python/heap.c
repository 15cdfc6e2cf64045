/*
 * This follows object.h, longintrepr.h, unicodeobject.h and dictobject.h in CPython's
 * Include/cpython, and pycore_dict.h and pycore_object.h in Include/internal.
 */
#include "daemon/worker/runtimes/python/heap.h"

#include <sys/param.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* Offsets from the end of an object's header. */
#define TYPE_NAME 8
#define TYPE_BASIC_SIZE 16
#define TYPE_FLAGS 152
#define DICT_KEYS 16
#define DICT_VALUES 24

/* From the end of a PyTypeObject: a class has its tables of methods and three names before it. */
#define CLASS_KEYS (58 * PYTHON_WORD)

#define HAS_INLINE_VALUES (1U << 2)
#define HAS_MANAGED_DICT (1U << 4)
#define IS_INT (1U << 24)
#define IS_STR (1U << 28)
#define IS_DICT (1U << 29)

#define DIGIT_BITS 30
#define MAX_ENTRIES 65536
#define MAX_KEY 32

struct keys {
	uint64_t references;
	uint8_t log_size, log_index_bytes, kind, lock;
	uint32_t version;
	uint64_t usable, count;
};

#define KEYS_WITH_HASHES 0

/* Starts the values of a dict that shares its keys. */
struct values {
	uint8_t capacity, size, is_embedded, is_valid, padding[4];
};

static uint64_t type_word(struct python_heap *heap, uint64_t type, uint64_t offset)
{
	return memory_word(&heap->types.memory, type + heap->header + offset);
}

static bool has_flag(struct python_heap *heap, uint64_t object, uint32_t flag)
{
	return object && type_word(heap, python_type_of(heap, object), TYPE_FLAGS) & flag;
}

void python_type_name(struct python_heap *heap, uint64_t type, char out[PYTHON_MAX_TYPE_NAME])
{
	if (!memory_string(&heap->types.memory, type_word(heap, type, TYPE_NAME), out,
			   PYTHON_MAX_TYPE_NAME))
		*out = '\0';
}

uint64_t python_number(struct python_heap *heap, uint64_t object)
{
	uint32_t digits[2] = {0};
	uint64_t tag, count;

	if (!has_flag(heap, object, IS_INT))
		return 0;
	tag = python_word(heap, object + heap->header); /* the count, a flag and the sign */
	count = tag >> 3;
	if (tag & 3 || count > ARRAY_SIZE(digits) ||
	    !memory_read(&heap->recent.memory, object + heap->header + PYTHON_WORD, digits,
			 count * sizeof(*digits)))
		return 0;
	return (uint64_t)digits[1] << DIGIT_BITS | digits[0];
}

/* Sets the record's size and encoding. Returns where the characters are. */
static uint64_t locate_text(struct python_heap *heap, uint64_t object,
			    struct interpreter_symbol_record *record)
{
	const struct python_layout *layout = &heap->layout;
	uint32_t state =
		memory_number(&heap->recent.memory, object + layout->string_state, sizeof(state)) >>
		layout->string_kind_shift;

	record->encoding = state & PYTHON_STRING_KIND;
	record->size = python_word(heap, object + layout->string_length) * record->encoding;
	if (!(state & PYTHON_STRING_COMPACT))
		return python_word(heap, object + layout->string_compact_data);
	return object + (state & PYTHON_STRING_ASCII ? layout->string_ascii_data
						     : layout->string_compact_data);
}

char *python_text(struct python_heap *heap, uint64_t object)
{
	struct interpreter_symbol_record record = {0};
	uint8_t characters[INTERPRETER_MAX_TEXT];
	uint64_t data;
	size_t size;

	if (!has_flag(heap, object, IS_STR))
		return NULL;
	data = locate_text(heap, object, &record);
	size = MIN(record.size, sizeof(characters));
	if (!memory_read(&heap->recent.memory, data, characters, size))
		return NULL;
	return interpreter_decode_text(&record, (struct bytes){characters, size});
}

/* Gives the store the record that BPF would send. */
static void load_field(struct python_heap *heap, struct interpreter_symbol_record record,
		       uint64_t object)
{
	CLEANUP(freep) uint8_t *bytes = NULL;
	uint64_t data = object + heap->layout.bytes_data;
	size_t size;

	if (record.field == INTERPRETER_LINES) {
		record.size = python_word(heap, object + heap->layout.bytes_size);
		size = MIN(record.size, INTERPRETER_MAX_TABLE);
	} else {
		data = locate_text(heap, object, &record);
		size = MIN(record.size, INTERPRETER_MAX_TEXT);
	}
	bytes = malloc(sizeof(record) + size);
	if (bytes &&
	    memory_read(&heap->recent.memory, data, mempcpy(bytes, &record, sizeof(record)), size))
		interpreter_store_add(&heap->codes, (struct bytes){bytes, sizeof(record) + size});
}

uint64_t python_load_code(struct python_heap *heap, uint64_t code)
{
	static const uint8_t fields[] = {INTERPRETER_NAME, INTERPRETER_FILE, INTERPRETER_LINES};
	const struct python_layout *layout = &heap->layout;
	struct interpreter_symbol_record record = {
		.first_line = (int32_t)python_word(heap, code + layout->code_first_line)};
	const uint64_t parts[] = {python_word(heap, code + layout->code_name),
				  python_word(heap, code + layout->code_file),
				  python_word(heap, code + layout->code_lines), code,
				  (uint32_t)record.first_line};
	struct interpreter_code known;

	if (python_type_of(heap, code) != heap->code_type)
		return 0;
	record.tag = XXH3_64bits(parts, sizeof(parts));
	if (interpreter_store_find(&heap->codes, record.tag, &known))
		return record.tag;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		record.field = fields[i];
		load_field(heap, record, parts[i]);
	}
	return record.tag;
}

/* `values` is 0 unless the keys are shared. */
static bool read_entries(struct python_heap *heap, uint64_t address, uint64_t values,
			 struct buffer *out)
{
	const struct memory *memory = &heap->recent.memory;
	struct values shared = {0};
	uint64_t at, hash_size;
	struct keys keys;

	if (!memory_read(memory, address, &keys, sizeof(keys)) || keys.count > MAX_ENTRIES ||
	    keys.log_index_bytes >= 32 ||
	    (values && !memory_read(memory, values, &shared, sizeof(shared))))
		return false;
	if (values)
		keys.count = MIN(keys.count, shared.capacity);
	hash_size = keys.kind == KEYS_WITH_HASHES ? PYTHON_WORD : 0;
	at = address + sizeof(keys) + (1ULL << keys.log_index_bytes);
	for (uint64_t i = 0; i < keys.count; i++, at += hash_size + sizeof(struct python_entry)) {
		struct python_entry entry;

		if (!memory_read(memory, at + hash_size, &entry, sizeof(entry)))
			return false;
		if (values)
			entry.value = python_word(heap, values + sizeof(shared) + i * PYTHON_WORD);
		if (entry.key && entry.value && buffer_append(out, &entry, sizeof(entry)) < 0)
			return false;
	}
	return true;
}

bool python_dict_entries(struct python_heap *heap, uint64_t dict, struct buffer *out)
{
	uint64_t body = dict + heap->header, keys = python_word(heap, body + DICT_KEYS);

	return has_flag(heap, dict, IS_DICT) &&
	       read_entries(heap, keys, python_word(heap, body + DICT_VALUES), out) &&
	       memory_word(heap->memory, body + DICT_KEYS) == keys;
}

bool python_attributes(struct python_heap *heap, uint64_t object, struct buffer *out)
{
	/* The collector's two words lie between the pointer and the object, if it has any. */
	uint64_t dict =
		python_word(heap, object - (heap->more.is_free_threaded ? 1 : 3) * PYTHON_WORD);
	uint64_t type = python_type_of(heap, object);

	if (!has_flag(heap, object, HAS_MANAGED_DICT))
		return false;
	if (dict)
		return python_dict_entries(heap, dict, out);
	return has_flag(heap, object, HAS_INLINE_VALUES) &&
	       read_entries(heap, python_word(heap, type + heap->more.type_size + CLASS_KEYS),
			    object + type_word(heap, type, TYPE_BASIC_SIZE), out);
}

uint64_t python_lookup(struct python_heap *heap, const struct buffer *entries, const char *name)
{
	const struct python_entry *entry = (const void *)entries->data;
	size_t length = strnlen(name, MAX_KEY);
	char text[MAX_KEY];

	for (size_t i = 0; i < entries->size / sizeof(*entry); i++) {
		if (python_word(heap, entry[i].key + heap->layout.string_length) == length &&
		    memory_read(&heap->recent.memory, entry[i].key + heap->layout.string_ascii_data,
				text, length) &&
		    memcmp(text, name, length) == 0)
			return entry[i].value;
	}
	return 0;
}
