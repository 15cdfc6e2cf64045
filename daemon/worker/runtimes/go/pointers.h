/* Reads the pointers in a file's data, which the loader may have yet to fill in. */
#pragma once

#include "daemon/worker/elf/elf_file.h"

struct go_pointers {
	const struct elf_file *file;
	struct extent relocations;
	struct buffer symbolic; /* an Elf64_Rela for each pointer to a symbol, by address */
};

/* `file` is borrowed. */
struct go_pointers go_pointers_of(const struct elf_file *file);

/* Until this is called, pointers to exported symbols read as 0. A shared runtime's types are such.
 */
int go_pointers_load_symbolic(struct go_pointers *pointers);

void go_pointers_close(struct go_pointers *pointers);

/* The word at an address, as it will be after relocation with no bias. 0 if there is none. */
uint64_t go_pointer_at(const struct go_pointers *pointers, uint64_t address);

/* The same for the word with an index in an array of words. */
static inline uint64_t go_word_of(const struct go_pointers *pointers, uint64_t address,
				  unsigned int index)
{
	return go_pointer_at(pointers, address + index * sizeof(uint64_t));
}
