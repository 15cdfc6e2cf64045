#include "daemon/worker/runtimes/go/binary.h"

#include <sys/param.h>

#include "daemon/worker/runtimes/go/arch.h"

#define OLDEST_MINOR 19
#define NEWEST_MINOR 26

#define MAX_TABLE_SIZE (512 * MIB)
#define MAX_SEARCHED (256 * MIB) /* a sparse file can claim any amount of data */

#define BUILD_INFO_MAGIC "\xff Go buildinf:"
#define BUILD_INFO_ALIGN 16
#define BUILD_INFO_INLINE 2

struct build_info {
	char magic[14];
	uint8_t pointer_size, flags;
	uint64_t version_string, modules_string; /* before 1.18: the addresses of two strings */
	uint8_t version_size;
	char version[GO_VERSION_SIZE - 1];
};

/* Words of moduledata. It starts with a pointer to the table, and six slices of it. */
enum {
	MODULE_TABLE = 0,
	MODULE_NAMES = 1,
	MODULE_FUNCTIONS = 13,
	MODULE_INDEX = 16,
	MODULE_SLICES_END = 19,
	MODULE_TEXT = 22,
	MODULE_TYPES = 35,
	MODULE_TYPES_END = 36,
	MODULE_FUNCTION_DATA = 38,
};

/* Go 1.20 put the bounds of the coverage counters before MODULE_TYPES. */
#define MODULE_COVERAGE_WORDS 2
#define SLICE_WORDS 3

/* Words of the table's header. */
enum {
	HEADER_FUNCTION_COUNT = 1,
	HEADER_NAMES = 4
};

static struct extent searched_part(const GElf_Phdr *segment)
{
	return (struct extent){segment->p_offset,
			       segment->p_flags & PF_W ? MIN(segment->p_filesz, MAX_SEARCHED) : 0};
}

static int match_build_info(void *found, const void *entry, uint64_t index)
{
	*(uint64_t *)found = index * BUILD_INFO_ALIGN;
	return !memcmp(entry, BUILD_INFO_MAGIC, strlen(BUILD_INFO_MAGIC));
}

/* Only a file without section headers is searched. */
static struct extent find_build_info(const struct elf_file *file)
{
	GElf_Shdr section;
	GElf_Phdr segment;

	if (elf_file_section_at(file, 1, &section))
		return elf_file_section_named(file, ".go.buildinfo");
	for (size_t i = 0; elf_file_next_segment(file, PT_LOAD, &i, &segment);) {
		struct extent part = searched_part(&segment);
		uint64_t skipped = MIN(-part.offset % BUILD_INFO_ALIGN, part.size), at;

		part = (struct extent){part.offset + skipped, part.size - skipped};
		if (elf_file_scan(file, part, BUILD_INFO_ALIGN, match_build_info, &at) > 0)
			return (struct extent){part.offset + at, part.size - at};
	}
	return (struct extent){0};
}

/*
 * lld leaves a relocated word as 0, and GNU ld for arm64 leaves out its addend. Both list the
 * relative relocations first, by address.
 */
static uint64_t relocated(const struct elf_file *file, struct extent list, uint64_t address)
{
	uint64_t low = 0, high = list.size / sizeof(Elf64_Rela);

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;
		Elf64_Rela entry;

		if (!elf_file_read_entry(file, list, middle, &entry, sizeof(entry)))
			break;
		if (ELF64_R_TYPE(entry.r_info) != go_arch_relative || entry.r_offset > address)
			high = middle;
		else if (entry.r_offset < address)
			low = middle + 1;
		else
			return entry.r_addend;
	}
	return 0;
}

uint64_t go_binary_pointer(const struct go_binary *binary, uint64_t address)
{
	uint64_t word = relocated(binary->file, binary->relocations, address);

	if (!word)
		elf_file_read_at(binary->file, address, &word, sizeof(word));
	return word;
}

static uint64_t word_of(const struct go_binary *binary, uint64_t address, unsigned int index)
{
	return go_binary_pointer(binary, address + index * sizeof(uint64_t));
}

static struct go_binary binary_of(const struct elf_file *file)
{
	uint64_t size = elf_file_dynamic_value(file, DT_RELASZ);

	return (struct go_binary){.file = file,
				  .relocations = elf_file_dynamic_extent(file, DT_RELA, size)};
}

/* `string` is the address of a pointer and a length. */
static void read_old_version(const struct elf_file *file, uint64_t string, struct build_info *info)
{
	struct go_binary binary = binary_of(file);
	uint64_t size = MIN(word_of(&binary, string, 1), sizeof(info->version));

	info->version_size =
		(uint8_t)elf_file_read_at(file, word_of(&binary, string, 0), info->version, size);
}

bool go_binary_version(const struct elf_file *file, char out[GO_VERSION_SIZE])
{
	struct build_info info = {0};

	elf_file_read_some(file, find_build_info(file), 0, &info, sizeof(info));
	if (memcmp(info.magic, BUILD_INFO_MAGIC, sizeof(info.magic)) != 0)
		return false;
	if (!(info.flags & BUILD_INFO_INLINE))
		read_old_version(file, info.version_string, &info);
	memset(out, 0, GO_VERSION_SIZE);
	memcpy(out, info.version, MIN(info.version_size, sizeof(info.version)));
	if (starts_with(out, "go"))
		memmove(out, out + strlen("go"), GO_VERSION_SIZE - strlen("go"));
	out[GO_VERSION_SIZE - 1 - strlen("go")] = '\0';
	return true;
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

		if (elf_file_scan(binary->file, searched_part(&segment), sizeof(uint64_t),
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

	if (!size || size > MIN(extent.size, MAX_TABLE_SIZE) ||
	    !elf_file_holds(binary->file, extent))
		return -ENOEXEC;
	r = array_reserve(&bytes->data, &bytes->capacity, size, 1)
		    ?: elf_file_read(binary->file, extent.offset, bytes->data, size);
	if (r < 0)
		return r;
	bytes->size = size;
	return pclntab_parse((struct bytes){bytes->data, size},
			     word_of(binary, module, MODULE_TEXT), &binary->table)
		       ? 0
		       : -ENOEXEC;
}

/* A build of Go's development branch has "devel" first, and may have any layout. */
static uint32_t known_minor(const struct elf_file *file)
{
	static const char prefix[] = "1.";
	char version[GO_VERSION_SIZE];
	unsigned long minor;

	if (!go_binary_version(file, version) || strncmp(version, prefix, strlen(prefix)) != 0)
		return 0;
	minor = strtoul(version + strlen(prefix), NULL, 10);
	return minor >= OLDEST_MINOR && minor <= NEWEST_MINOR ? (uint32_t)minor : 0;
}

int go_binary_open(const struct elf_file *file, struct go_binary *out)
{
	struct go_binary binary = binary_of(file);
	uint64_t module;
	unsigned int shift;
	int r;

	binary.minor = known_minor(file);
	if (!binary.minor)
		return -ENOEXEC;
	module = find_module(&binary);
	r = module ? load_table(&binary, module) : -ENOEXEC;
	if (r < 0) {
		go_binary_close(&binary);
		return r;
	}
	shift = binary.table.since_1_20 ? MODULE_COVERAGE_WORDS : 0;
	binary.types = word_of(&binary, module, MODULE_TYPES + shift);
	binary.types_end = word_of(&binary, module, MODULE_TYPES_END + shift);
	binary.function_data =
		elf_file_extent_at(file, word_of(&binary, module, MODULE_FUNCTION_DATA + shift));
	*out = binary;
	return 0;
}

void go_binary_close(struct go_binary *binary)
{
	buffer_release(&binary->table_bytes);
}
