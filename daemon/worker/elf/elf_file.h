/*
 * An ELF file for this machine, behind a descriptor or in memory. libelf reads the headers.
 * Contents are read piece by piece with pread(), so that big tables are never held whole and a file
 * that shrinks gives an error and not SIGBUS.
 */
#pragma once

#include <gelf.h>

#include "daemon/base/bytes.h"

struct elf_file {
	Elf *elf; /* NULL if there is no file */
	int fd;
	struct buffer memory; /* the contents, if there is no descriptor */
	uint64_t size;
};

/* A range of offsets in a file. */
struct extent {
	uint64_t offset;
	uint64_t size;
};

/* Both return -ENOEXEC for what is not ELF for this machine. The second takes over `memory`. */
int elf_file_open(int fd, struct elf_file *out);
int elf_file_open_memory(struct buffer *memory, struct elf_file *out);
void elf_file_close(struct elf_file *file);

bool elf_file_holds(const struct elf_file *file, struct extent extent);

/* Reads all of `size` bytes. Returns -ENODATA if the file ends before. */
int elf_file_read(const struct elf_file *file, uint64_t offset, void *out, size_t size);

/* Whether a read has failed since the last call. Parsers take that for missing data. */
bool elf_file_take_read_failure(void);

/* Reads up to `size` bytes from `at` within an extent. Returns how many; 0 on any failure. */
size_t elf_file_read_some(const struct elf_file *file, struct extent extent, uint64_t at, void *out,
			  size_t size);

/* Reads the entry at `index` of a table of entries of `size` bytes. */
bool elf_file_read_entry(const struct elf_file *file, struct extent table, uint64_t index,
			 void *out, size_t size);

/* Calls `visit` for a table's entries until it returns non-zero, and returns that. */
int elf_file_scan(const struct elf_file *file, struct extent table, size_t entry_size,
		  int (*visit)(void *ctx, const void *entry, uint64_t index), void *ctx);

/* The rest of an extent from the first place that has a short text. Empty if none has. */
struct extent elf_file_search(const struct elf_file *file, struct extent extent, const char *text,
			      size_t length);

/* Iterates over sections, from an `*index` of 0, and gives each one's name; NULL at the end. */
const char *elf_file_next_section(const struct elf_file *file, size_t *index, GElf_Shdr *out);

/* Iterates over the segments of a type, from an `*index` of 0. */
bool elf_file_next_segment(const struct elf_file *file, uint32_t type, size_t *index,
			   GElf_Phdr *out);

bool elf_file_section_at(const struct elf_file *file, size_t index, GElf_Shdr *out);
bool elf_file_section_of_type(const struct elf_file *file, uint32_t type, GElf_Shdr *out);
bool elf_file_section_of_name(const struct elf_file *file, const char *name, GElf_Shdr *out);

/* The contents of a section. Empty if it is absent, or has none as in a debug file. */
struct extent elf_file_section_named(const struct elf_file *file, const char *name);
struct extent elf_section_extent(const GElf_Shdr *section);

/* From a virtual address to the end of its segment. Empty if the file has no such address. */
struct extent elf_file_extent_at(const struct elf_file *file, uint64_t address);

/* As elf_file_read_some(), from a virtual address. */
size_t elf_file_read_at(const struct elf_file *file, uint64_t address, void *out, size_t size);

/*
 * The virtual address that a pointer in the file's data holds once it is relocated, or 0 if that is
 * NULL or a symbol's.
 */
uint64_t elf_file_pointer_at(const struct elf_file *file, uint64_t address);

/* The same for many pointers, with the table of relocations looked up once. */
struct extent elf_file_relocations(const struct elf_file *file);
uint64_t elf_file_relocated_word(const struct elf_file *file, struct extent relocations,
				 uint64_t address);

/* The value of a tag in PT_DYNAMIC, or 0 if it is absent. */
uint64_t elf_file_dynamic_value(const struct elf_file *file, int64_t tag);

/* At most `size` bytes from the address that a dynamic tag gives. */
struct extent elf_file_dynamic_extent(const struct elf_file *file, int64_t tag, uint64_t size);
