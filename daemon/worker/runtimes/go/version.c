#include "daemon/worker/runtimes/go/version.h"

#include <stdio.h>
#include <sys/param.h>

#include "daemon/worker/elf/symbol_table.h"
#include "daemon/worker/runtimes/go/binary.h"

#define BUILD_INFO_MAGIC "\xff Go buildinf:"
#define BUILD_INFO_ALIGN 16
#define BUILD_INFO_INLINE 2

struct build_info {
	char magic[14];
	uint8_t pointer_size, flags;
	uint64_t version_string, modules_string; /* before 1.18: the addresses of two strings */
	uint8_t version_size;
	char version[63];
};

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
		struct extent part = go_searched_part(&segment);
		uint64_t skipped = MIN(-part.offset % BUILD_INFO_ALIGN, part.size), at;

		part = (struct extent){part.offset + skipped, part.size - skipped};
		if (elf_file_scan(file, part, BUILD_INFO_ALIGN, match_build_info, &at) > 0)
			return (struct extent){part.offset + at, part.size - at};
	}
	return (struct extent){0};
}

static void read_old_version(const struct elf_file *file, struct build_info *info)
{
	struct go_pointers pointers = go_pointers_of(file);
	uint64_t text = go_word_of(&pointers, info->version_string, 0);
	uint64_t size = MIN(go_word_of(&pointers, info->version_string, 1), sizeof(info->version));

	info->version_size = (uint8_t)elf_file_read_at(file, text, info->version, size);
}

/*
 * Go before 1.13 writes no build information, and some later versions write none into files that
 * share their runtime. Those that have a copy of it export its symbols.
 */
static bool has_other_marks(const struct elf_file *file)
{
	static const char *const sections[] = {".gopclntab", ".note.go.buildid",
					       ".note.go.abihash"};
	struct symbol_table table = symbol_table_dynamic(file);
	Elf64_Sym symbol;

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		if (elf_file_section_named(file, sections[i]).size)
			return true;
	return symbol_table_find_hash(&table, symbol_gnu_hash("runtime.firstmoduledata"), &symbol,
				      1);
}

/* The text may be "go1.28-devel_HASH DATE", "devel go1.21-HASH DATE" or "go1.24.1 X:NAME". */
static void shorten(const char *text, char out[GO_VERSION_SIZE])
{
	const char *release = strstr(text, "go1");

	text = release ? release + strlen("go") : text;
	(void)snprintf(out, GO_VERSION_SIZE, "%.*s", (int)strcspn(text, " "), text);
}

bool go_find_version(const struct elf_file *file, char out[GO_VERSION_SIZE])
{
	struct build_info info = {0};

	memset(out, 0, GO_VERSION_SIZE);
	elf_file_read_some(file, find_build_info(file), 0, &info, sizeof(info));
	if (memcmp(info.magic, BUILD_INFO_MAGIC, sizeof(info.magic)) != 0)
		return has_other_marks(file);
	if (!(info.flags & BUILD_INFO_INLINE))
		read_old_version(file, &info);
	info.version[MIN(info.version_size, sizeof(info.version) - 1)] = '\0';
	shorten(info.version, out);
	return true;
}
