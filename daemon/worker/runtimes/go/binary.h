/*
 * Finds Go's metadata in an ELF file, with no help from symbols. The build information has the
 * version. The runtime's `moduledata`, which is recognised by its shape, points to all the rest.
 * See src/debug/buildinfo/buildinfo.go and src/runtime/symtab.go in Go.
 */
#pragma once

#include "daemon/worker/runtimes/go/pclntab.h"
#include "daemon/worker/elf/elf_file.h"

#define GO_VERSION_SIZE 28

struct go_binary {
	const struct elf_file *file;
	uint32_t minor; /* of the version */
	struct buffer table_bytes;
	struct pclntab table;
	uint64_t types, types_end;
	struct extent function_data;
	struct extent relocations;
};

/* Returns whether Go built the file. The text is like "1.21.3", or empty if unknown. */
bool go_binary_version(const struct elf_file *file, char out[GO_VERSION_SIZE]);

/* Returns -ENOEXEC for anything but a sound file of a known version. `file` is borrowed. */
int go_binary_open(const struct elf_file *file, struct go_binary *out);
void go_binary_close(struct go_binary *binary);

/* The word at an address, as it will be after relocation with no bias. 0 if there is none. */
uint64_t go_binary_pointer(const struct go_binary *binary, uint64_t address);
