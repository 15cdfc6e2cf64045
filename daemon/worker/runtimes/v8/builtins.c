#include "daemon/worker/runtimes/v8/builtins.h"

#include <sys/param.h>

#include "daemon/worker/runtimes/v8/accessors.h"
#include "daemon/worker/runtimes/v8/metadata.h"
#include "daemon/worker/elf/symbol_table.h"

#define MAX_BUILTINS 4096
#define MAX_PADDING 64

/* For a file that exports no way to them, as from V8 13 on. */
#define MIN_BUILTINS 1000
#define FIRST_BUILTINS 16
#define STRIPPED_ENTRY_SIZE 12
#define CODE_UNIT 32 /* each starts at a multiple */
#define PADDING 0xcc /* at least one byte of it follows each */
#define MAX_SEARCHED (256 * MIB)

/* The builtins' data starts with three hashes, and then has an entry for each. */
#define RANGES_OFFSET 24
#define MAX_ENTRY_SIZE 32

/* An entry of the table that Builtins::name() reads, which starts with the name. */
#define METADATA_SIZE 24

/* As in the symbols of a file that has them. */
#define PREFIX "Builtins_"

enum {
	GET_CODE,
	GET_SIZE,
	GET_DATA,
	GET_NAME,
	ACCESSORS
};

static const char *const accessor_names[ACCESSORS] = {
	[GET_CODE] = "_ZN2v88internal23DefaultEmbeddedBlobCodeEv",
	[GET_SIZE] = "_ZN2v88internal27DefaultEmbeddedBlobCodeSizeEv",
	[GET_DATA] = "_ZN2v88internal23DefaultEmbeddedBlobDataEv",
	[GET_NAME] = "_ZN2v88internal8Builtins4nameENS0_7BuiltinE",
};

struct builtin_range {
	uint32_t offset, size;
};

struct builtin_names {
	const struct elf_file *file;
	struct runtime_range code;
	uint64_t metadata;
	size_t count;
	struct builtin_range ranges[MAX_BUILTINS];
	char name[128];
};

static struct runtime_range range_by_accessors(const struct elf_file *file,
					       const Elf64_Sym *accessors)
{
	uint64_t start = v8_value_returned(file, accessors[GET_CODE].st_value);
	uint32_t size = v8_value_returned(file, accessors[GET_SIZE].st_value);

	return (struct runtime_range){start, start ? size : 0, 0};
}

/* Reads entries while they follow each other in the code. Returns where the last one ends. */
static uint64_t read_ranges(struct builtin_names *names, struct extent data, size_t entry_size)
{
	uint64_t end = 0;

	for (names->count = 0; names->count < MAX_BUILTINS; names->count++) {
		struct builtin_range *range = &names->ranges[names->count];

		if (elf_file_read_some(names->file, data, RANGES_OFFSET + names->count * entry_size,
				       range, sizeof(*range)) != sizeof(*range) ||
		    range->offset - end > MAX_PADDING || !range->size)
			break;
		end = (uint64_t)range->offset + range->size;
	}
	return end;
}

struct shape_search {
	struct builtin_names names;
	struct extent within;
	uint64_t last_word;
};

/* The first entry has the offset 0, a size and the offset 0, and the next starts with an offset. */
static int try_table(void *ctx, const void *entry, uint64_t index)
{
	struct shape_search *search = ctx;
	uint64_t first = search->last_word, second = *(const uint64_t *)entry;
	uint64_t at = (index - 1) * sizeof(first) - RANGES_OFFSET;

	search->last_word = second;
	if (!first || (uint32_t)(first | second) || (second >> 32) % CODE_UNIT ||
	    (second >> 32) - (first >> 32) - 1 >= MAX_PADDING)
		return 0;
	search->names.code.size =
		read_ranges(&search->names,
			    (struct extent){search->within.offset + at, search->within.size - at},
			    STRIPPED_ENTRY_SIZE);
	return search->names.count >= MIN_BUILTINS;
}

/* Takes a unit of the code for the one in which the first builtin ends. */
static int try_code(void *ctx, const void *entry, uint64_t index)
{
	struct shape_search *search = ctx;
	const struct builtin_names *names = &search->names;
	uint64_t start = (index - names->ranges->size / CODE_UNIT) * CODE_UNIT;

	for (size_t at = names->ranges->size % CODE_UNIT; at < CODE_UNIT; at++) {
		if (((const uint8_t *)entry)[at] != PADDING)
			return 0;
	}
	for (size_t i = 1; i < MIN_BUILTINS; i++) {
		uint8_t border[2] = {0};

		elf_file_read_some(names->file, search->within, start + names->ranges[i].offset - 1,
				   border, sizeof(border));
		/* A builtin that must never be called is one breakpoint. */
		if (border[0] != PADDING || (border[1] == PADDING && i < FIRST_BUILTINS))
			return 0;
	}
	search->names.code.start = start;
	return 1;
}

/* Finds the table among the constants, and then the code that is padded just where that says. */
static struct runtime_range range_by_shape(const struct elf_file *file)
{
	CLEANUP(freep) struct shape_search *search = calloc(1, sizeof(*search));
	GElf_Shdr text = v8_code_section(file);

	if (!search)
		return (struct runtime_range){0};
	search->names.file = file;
	search->within = elf_file_section_named(file, ".rodata");
	search->within.size = MIN(search->within.size, MAX_SEARCHED);
	if (elf_file_scan(file, search->within, sizeof(uint64_t), try_table, search) != 1)
		return (struct runtime_range){0};
	search->within = elf_section_extent(&text);
	search->within.size = MIN(search->within.size, MAX_SEARCHED);
	if (elf_file_scan(file, search->within, CODE_UNIT, try_code, search) != 1)
		return (struct runtime_range){0};
	search->names.code.start += text.sh_addr;
	return search->names.code;
}

struct runtime_range v8_find_builtins(const struct elf_file *file)
{
	/* In V8 10.2 the second is a pointer to the third. */
	static const char *const names[] = {"v8_Default_embedded_blob_code_size_",
					    "v8_Default_embedded_blob_code_",
					    "v8_Default_embedded_blob_code_data_"};
	Elf64_Sym symbols[ACCESSORS];

	if (symbols_find(file, accessor_names, ACCESSORS, symbols))
		return range_by_accessors(file, symbols);
	if (!symbols_find(file, names, ARRAY_SIZE(names), symbols))
		return range_by_shape(file);
	return (struct runtime_range){symbols[2].st_value ?: symbols[1].st_value,
				      v8_number_at(file, symbols[0].st_value, sizeof(uint32_t)), 0};
}

/* The size of an entry differs by version. The table is believed only if it fills the code. */
static bool find_ranges(struct builtin_names *names, struct extent data)
{
	for (size_t size = sizeof(struct builtin_range); size <= MAX_ENTRY_SIZE;
	     size += sizeof(uint32_t)) {
		if (names->code.size - read_ranges(names, data, size) <= MAX_PADDING)
			return true;
	}
	return false;
}

int v8_open_builtin_names(const struct elf_file *file, void **out, uint64_t *bytes)
{
	CLEANUP(freep) struct builtin_names *names = NULL;
	Elf64_Sym accessors[ACCESSORS];
	struct extent data;

	if (symbol_table_static(file).symbols.size ||
	    !symbols_find(file, accessor_names, ACCESSORS, accessors))
		return -ENOEXEC;
	names = calloc(1, sizeof(*names));
	if (!names)
		return -ENOMEM;
	names->file = file;
	names->code = range_by_accessors(file, accessors);
	names->metadata = v8_address_used(file, accessors[GET_NAME].st_value);
	data = elf_file_extent_at(file, v8_value_returned(file, accessors[GET_DATA].st_value));
	if (!names->metadata || !find_ranges(names, data))
		return -ENOEXEC;
	*bytes = sizeof(*names);
	*out = TAKE_PTR(names);
	return 0;
}

static int compare_with_range(const void *key, const void *element)
{
	uint64_t offset = *(const uint64_t *)key;
	const struct builtin_range *range = element;

	return offset < range->offset ? -1 : offset - range->offset >= range->size;
}

bool v8_find_builtin_name(void *state, uint64_t address, bool lines __attribute__((unused)),
			  struct reader_name *out)
{
	struct builtin_names *names = state;
	uint64_t offset = address - names->code.start, text;
	const struct builtin_range *range =
		bsearch(&offset, names->ranges, names->count, sizeof(*range), compare_with_range);
	char *name = stpcpy(names->name, PREFIX);
	size_t size;

	if (!range)
		return false;
	text = v8_number_at(names->file, names->metadata + (range - names->ranges) * METADATA_SIZE,
			    sizeof(text));
	size = elf_file_read_at(names->file, text, name, sizeof(names->name) - strlen(PREFIX));
	if (!text || !memchr(name, '\0', size))
		return false;
	*out = (struct reader_name){.result = {.function_start = names->code.start + range->offset,
					       .count = 1,
					       .symbols = {{.function = names->name}}},
				    .kind = STACKD_FRAME_NATIVE};
	return true;
}
