#include "daemon/runtimes/interpreter/worker/binary.h"

#include <sys/random.h>

bool interpreter_read_symbol(const struct elf_file *file, const Elf64_Sym *symbol, uint64_t offset,
			     void *out, size_t size)
{
	return symbol->st_value &&
	       elf_file_read_some(file, elf_file_extent_at(file, symbol->st_value), offset, out,
				  size) == size;
}

/* musl has no symbol versions. */
bool interpreter_uses_glibc(const struct elf_file *file)
{
	GElf_Shdr needed_versions;

	return elf_file_section_of_type(file, SHT_GNU_verneed, &needed_versions);
}

bool interpreter_draw_key(__u64 key[4])
{
	if (getrandom(key, 4 * sizeof(*key), 0) != 4 * sizeof(*key))
		return false;
	for (int i = 0; i < 4; i++)
		key[i] |= 1; /* see bpf/hash.h */
	return true;
}
