#include "daemon/worker/runtimes/go/pointers.h"

#include <sys/param.h>

#include "daemon/worker/runtimes/go/arch.h"

/* The whole standard library has a few MB. */
#define MAX_RELOCATIONS_SIZE (64 * MIB)

struct go_pointers go_pointers_of(const struct elf_file *file)
{
	return (struct go_pointers){file, elf_file_relocations(file), {0}};
}

static int keep_symbolic(void *symbolic, const void *entry, uint64_t index UNUSED)
{
	Elf64_Rela relocation;

	memcpy(&relocation, entry, sizeof(relocation));
	if (ELF64_R_TYPE(relocation.r_info) != go_arch_absolute)
		return 0;
	return buffer_append(symbolic, &relocation, sizeof(relocation));
}

static int compare_addresses(const void *left, const void *right)
{
	uint64_t a = ((const Elf64_Rela *)left)->r_offset,
		 b = ((const Elf64_Rela *)right)->r_offset;

	return (a > b) - (a < b);
}

int go_pointers_load_symbolic(struct go_pointers *pointers)
{
	struct extent list = {pointers->relocations.offset,
			      MIN(pointers->relocations.size, MAX_RELOCATIONS_SIZE)};
	struct buffer *kept = &pointers->symbolic;
	int r = elf_file_scan(pointers->file, list, sizeof(Elf64_Rela), keep_symbolic, kept);

	if (kept->size)
		qsort(kept->data, kept->size / sizeof(Elf64_Rela), sizeof(Elf64_Rela),
		      compare_addresses);
	return r;
}

void go_pointers_close(struct go_pointers *pointers)
{
	buffer_release(&pointers->symbolic);
}

static uint64_t find_symbolic(const struct go_pointers *pointers, uint64_t address)
{
	const struct elf_file *file = pointers->file;
	size_t count = pointers->symbolic.size / sizeof(Elf64_Rela);
	const Elf64_Rela key = {.r_offset = address};
	const Elf64_Rela *entry = count ? bsearch(&key, pointers->symbolic.data, count, sizeof(key),
						  compare_addresses)
					: NULL;
	Elf64_Sym symbol;

	if (!entry ||
	    !elf_file_read_entry(file, elf_file_dynamic_extent(file, DT_SYMTAB, UINT64_MAX),
				 ELF64_R_SYM(entry->r_info), &symbol, sizeof(symbol)))
		return 0;
	return symbol.st_value + entry->r_addend;
}

uint64_t go_pointer_at(const struct go_pointers *pointers, uint64_t address)
{
	return find_symbolic(pointers, address)
		       ?: elf_file_relocated_word(pointers->file, pointers->relocations, address);
}
