#include "daemon/worker/runtimes/go/binary.h"

#include <sys/param.h>

#include "daemon/worker/runtimes/go/version.h"

#define MAX_SEARCHED (256 * MIB) /* a sparse file can claim any amount of data */

/* How many functions' inline trees must make sense at an address. */
#define CHECKED_TREES 32

/* Words of moduledata. It starts with a pointer to the table, and six slices of it. */
enum {
	MODULE_TABLE = 0,
	MODULE_NAMES = 1,
	MODULE_FUNCTIONS = 13,
	MODULE_INDEX = 16,
	MODULE_SLICES_END = 19,
	MODULE_FIRST_PC = 20,
	MODULE_TEXT = 22,
	MODULE_DATA = 26,
	MODULE_BSS = 28,
	MODULE_MOVING = 33,
};

#define SLICE_WORDS 3

/* Words of the table's header. */
enum {
	HEADER_FUNCTION_COUNT = 1,
	HEADER_NAMES = 4
};

struct inlined_call_1_18 {
	uint16_t parent;
	uint8_t id, unused;
	uint32_t file, line, name, call_offset;
};

struct extent go_searched_part(const GElf_Phdr *segment)
{
	return (struct extent){segment->p_offset,
			       segment->p_flags & PF_W ? MIN(segment->p_filesz, MAX_SEARCHED) : 0};
}

static uint64_t word_of(const struct go_binary *binary, uint64_t address, unsigned int index)
{
	return go_word_of(&binary->pointers, address, index);
}

static struct go_extent extent_of(const struct go_binary *binary, uint64_t module,
				  unsigned int index)
{
	uint64_t start = word_of(binary, module, index);

	return (struct go_extent){start, word_of(binary, module, index + 1) - start};
}

struct search {
	const struct go_binary *binary;
	uint64_t address; /* of the first word that is searched; in the end, of moduledata */
	uint64_t recent[32];
};

static bool is_module(const struct go_binary *binary, uint64_t module)
{
	uint64_t table = word_of(binary, module, MODULE_TABLE);

	return table &&
	       word_of(binary, module, MODULE_NAMES) ==
		       table + word_of(binary, table, HEADER_NAMES) &&
	       word_of(binary, module, MODULE_INDEX + 1) ==
		       word_of(binary, table, HEADER_FUNCTION_COUNT) + 1;
}

/* Looks for the slices by their equal lengths and capacities, which no relocation touches. */
static int match_module(void *ctx, const void *entry, uint64_t index)
{
	struct search *search = ctx;
	const size_t kept = ARRAY_SIZE(search->recent);
	uint64_t first = index + 1 - MODULE_SLICES_END;
	uint64_t module = search->address + first * sizeof(uint64_t);

	memcpy(&search->recent[index % kept], entry, sizeof(uint64_t));
	if (index + 1 < MODULE_SLICES_END)
		return 0;
	for (uint64_t slice = first + MODULE_NAMES; slice < index; slice += SLICE_WORDS) {
		uint64_t length = search->recent[(slice + 1) % kept];

		if (!length || length != search->recent[(slice + 2) % kept])
			return 0;
	}
	if (!is_module(search->binary, module))
		return 0;
	search->address = module;
	return 1;
}

static uint64_t find_module(const struct go_binary *binary)
{
	GElf_Phdr segment;

	for (size_t i = 0; elf_file_next_segment(binary->file, PT_LOAD, &i, &segment);) {
		struct search search = {.binary = binary, .address = segment.p_vaddr};

		if (elf_file_scan(binary->file, go_searched_part(&segment), sizeof(uint64_t),
				  match_module, &search) > 0)
			return search.address;
	}
	return 0;
}

static int load_table(struct go_binary *binary, uint64_t module)
{
	uint64_t start = word_of(binary, module, MODULE_TABLE);
	uint64_t size = word_of(binary, module, MODULE_FUNCTIONS) +
			word_of(binary, module, MODULE_FUNCTIONS + 1) - start;
	struct extent extent = elf_file_extent_at(binary->file, start);
	struct buffer *bytes = &binary->table_bytes;
	int r;

	if (!size || size > MIN(extent.size, GO_MAX_TABLE_SIZE) ||
	    !elf_file_holds(binary->file, extent))
		return -ENOEXEC;
	r = array_reserve(&bytes->data, &bytes->capacity, size, 1)
		    ?: elf_file_read(binary->file, extent.offset, bytes->data, size);
	if (r < 0)
		return r;
	bytes->size = size;
	binary->table_at = (struct go_extent){start, size};
	if (!pclntab_parse((struct bytes){bytes->data, size}, word_of(binary, module, MODULE_TEXT),
			   &binary->table))
		return -ENOEXEC;
	return pclntab_entry(&binary->table, 0) == word_of(binary, module, MODULE_FIRST_PC)
		       ? 0
		       : -ENOEXEC;
}

bool go_read_call(const struct go_binary *binary, const struct go_function *function,
		  uint32_t index, struct go_inlined_call *out)
{
	struct extent tree = binary->function_data;
	struct inlined_call_1_18 old;

	if (function->inline_tree == GO_NO_INLINE_TREE || function->inline_tree > tree.size)
		return false;
	tree.offset += function->inline_tree;
	tree.size -= function->inline_tree;
	if (binary->table.since_1_20)
		return elf_file_read_entry(binary->file, tree, index, out, sizeof(*out));
	if (!elf_file_read_entry(binary->file, tree, index, &old, sizeof(old)))
		return false;
	*out = (struct go_inlined_call){
		.id = old.id, .name = old.name, .call_offset = old.call_offset};
	return true;
}

/* A tree starts with a call that the function itself makes, of something that has a name. */
static bool starts_tree(const struct go_binary *binary, const struct go_function *function)
{
	const struct pclntab *table = &binary->table;
	struct go_inlined_call call;

	return go_read_call(binary, function, 0, &call) && (call.name || call.call_offset) &&
	       pclntab_name(table, call.name) &&
	       (!call.name || !table->names.data[call.name - 1]) &&
	       call.call_offset < function->end - function->start &&
	       pclntab_value(table, function, function->inlines,
			     function->start + call.call_offset) < 0;
}

static bool find_function_data(struct go_binary *binary)
{
	struct go_function functions[CHECKED_TREES];
	size_t count = 0;

	for (uint32_t i = 0; i < binary->table.function_count && count < CHECKED_TREES; i++)
		count += pclntab_function(&binary->table, i, &functions[count]) &&
			 functions[count].inline_tree != GO_NO_INLINE_TREE;
	for (size_t word = 0; word < GO_MOVING_WORDS; word++) {
		size_t passed = 0;

		binary->function_data =
			elf_file_extent_at(binary->file, binary->moving_words[word]);
		while (passed < count && starts_tree(binary, &functions[passed]))
			passed++;
		if (passed == count)
			return true;
	}
	binary->function_data = (struct extent){0};
	return false;
}

int go_binary_open(const struct elf_file *file, struct go_binary *out)
{
	struct go_binary binary = {.file = file};
	char version[GO_VERSION_SIZE];
	uint64_t module;
	int r;

	if (!go_find_version(file, version))
		return -ENOEXEC;
	binary.pointers = go_pointers_of(file);
	module = find_module(&binary);
	r = module ? load_table(&binary, module) : -ENOEXEC;
	if (r < 0) {
		go_binary_close(&binary);
		return r;
	}
	for (unsigned int i = 0; i < GO_MOVING_WORDS; i++)
		binary.moving_words[i] = word_of(&binary, module, MODULE_MOVING + i);
	binary.data = extent_of(&binary, module, MODULE_DATA);
	binary.bss = extent_of(&binary, module, MODULE_BSS);
	binary.knows_inlines = find_function_data(&binary);
	*out = binary;
	return 0;
}

void go_binary_close(struct go_binary *binary)
{
	go_pointers_close(&binary->pointers);
	buffer_release(&binary->table_bytes);
}
