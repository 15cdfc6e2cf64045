/* Looks for a runtime's signature among the constants of a file that no recogniser has taken. */
#include <sys/param.h>

#include "daemon/worker/runtimes/reader.h"

/* Each runtime that has a signature has more code than this, and most files have less. */
#define MIN_CODE_SIZE (768 * KIB)

/* Real files have up to some tens of MB of constants, but a sparse one can claim any amount. */
#define MAX_SEARCHED (128 * MIB)
#define PIECE_SIZE (64 * KIB)

static uint64_t code_size(const struct elf_file *file)
{
	GElf_Phdr segment;
	uint64_t size = 0;

	for (size_t i = 0; elf_file_next_segment(file, PT_LOAD, &i, &segment);)
		size += segment.p_flags & PF_X ? segment.p_filesz : 0;
	return size;
}

static uint32_t search(const struct elf_file *file, struct extent extent, uint64_t *allowance)
{
	char piece[PIECE_SIZE];
	size_t size = sizeof(piece);

	extent.size = MIN(extent.size, *allowance);
	*allowance -= extent.size;
	for (uint64_t at = 0; size == sizeof(piece); at += size - READER_MAX_SIGNATURE) {
		size = elf_file_read_some(file, extent, at, piece, sizeof(piece));
		for (uint32_t number = 1; number < RUNTIME_LIMIT; number++) {
			const char *text = readers_find(number)->signature;

			if (*text && memmem(piece, size, text, strnlen(text, READER_MAX_SIGNATURE)))
				return number;
		}
	}
	return RUNTIME_NONE;
}

uint32_t readers_suspect(const struct elf_file *file)
{
	struct extent constants = elf_file_section_named(file, ".rodata");
	uint64_t allowance = MAX_SEARCHED;
	uint32_t number = RUNTIME_NONE;
	GElf_Phdr segment;

	if (code_size(file) < MIN_CODE_SIZE)
		return RUNTIME_NONE;
	if (constants.size)
		return search(file, constants, &allowance);
	for (size_t i = 0; !number && elf_file_next_segment(file, PT_LOAD, &i, &segment);) {
		if (!(segment.p_flags & PF_W))
			number = search(file, (struct extent){segment.p_offset, segment.p_filesz},
					&allowance);
	}
	return number;
}
