/*
 * Finds Go's metadata in an ELF file, with no help from symbols or from the version. The runtime's
 * `moduledata`, which is recognised by its shape, points to all of it. See src/runtime/symtab.go in
 * Go.
 */
#pragma once

#include "bpf/runtimes/go/layout.h"
#include "daemon/worker/runtimes/go/pclntab.h"
#include "daemon/worker/runtimes/go/pointers.h"

/*
 * The words of moduledata that come after the bounds of the data have moved between versions. So
 * each use tries all of these, and checks what it finds.
 */
#define GO_MOVING_WORDS 24

#define GO_MAX_TABLE_SIZE (512 * MIB)

struct go_binary {
	const struct elf_file *file;
	struct go_pointers pointers;
	struct buffer table_bytes;
	struct pclntab table;
	struct go_extent table_at, data, bss;
	uint64_t moving_words[GO_MOVING_WORDS];
	struct extent function_data;
	bool knows_inlines; /* whether that was found, if any function needs it */
};

/* An entry of a function's inline tree. */
struct go_inlined_call {
	uint8_t id, unused[3];
	uint32_t name, call_offset, first_line;
};

/* What is searched of a segment for Go's variables. */
struct extent go_searched_part(const GElf_Phdr *segment);

/* Returns -ENOEXEC for anything but a file with a sound table of functions. `file` is borrowed. */
int go_binary_open(const struct elf_file *file, struct go_binary *out);
void go_binary_close(struct go_binary *binary);

bool go_read_call(const struct go_binary *binary, const struct go_function *function,
		  uint32_t index, struct go_inlined_call *out);
