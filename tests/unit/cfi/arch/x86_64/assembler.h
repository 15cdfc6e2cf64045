/*
 * Builds ELF files with hand-made CFI, in a memfd. File offsets equal addresses. The executable
 * segment starts at 0, as gold's does, and is all zeros but for `text`.
 */
#pragma once

#include <dwarf.h>

#include "tests/unit/cfi/support.h"

#define TEXT 0x1000
#define EH_FRAME 0x4000000
#define USUAL_START DW_CFA_def_cfa, X86_SP, 8, DW_CFA_offset + X86_IP, 1

/* Fields that are left zero get the values that compilers use. */
struct test_cie {
	const char *augmentation;
	struct bytes augmentation_data; /* what precedes the encoding, whose 'R' comes last */
	struct bytes instructions;
	uint64_t code_align, return_column;
	int64_t data_align;
	uint8_t version, encoding, address_size, segment_size;
	bool is_debug, is_64_bit;

	uint64_t offset; /* set by add_cie() */
};

struct test_elf {
	struct buffer eh_frame, debug_frame;
	struct bytes text; /* at TEXT */
	uint64_t text_size, entry;
	bool is_program;
};

void put_number(struct buffer *buffer, uint64_t value, size_t size);
void put_uleb(struct buffer *buffer, uint64_t value);
void put_sleb(struct buffer *buffer, int64_t value);
void put_bytes(struct buffer *buffer, struct bytes bytes);

struct test_cie add_cie(struct test_elf *elf, struct test_cie cie);
void add_fde(struct test_elf *elf, const struct test_cie *cie, uint64_t start, uint64_t size,
	     struct bytes instructions);

/* Both release the buffers of `elf`. */
int test_elf_open(struct test_elf *elf);
struct tables test_elf_compile(struct test_elf *elf);

/* A file with one FDE, for the 256 bytes at TEXT. */
struct tables compile_fde(struct test_cie cie, struct bytes instructions);
