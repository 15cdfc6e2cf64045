#include "daemon/worker/symbols/plt.h"

#include <sys/param.h>

#include "daemon/worker/symbols/arch.h"

static const char *const sections[] = {".rela.plt", ".rela.iplt", ".rela.dyn"};

/* .plt, .plt.sec, .plt.got and .iplt. */
static bool is_plt(const char *name)
{
	return strncmp(name, ".plt", strlen(".plt")) == 0 || strcmp(name, ".iplt") == 0;
}

static bool find_section(const struct elf_file *file, uint64_t address, GElf_Shdr *out)
{
	const char *name;

	for (size_t i = 0; (name = elf_file_next_section(file, &i, out));)
		if (address - out->sh_addr < out->sh_size && is_plt(name))
			return true;
	return false;
}

bool plt_covers(const struct elf_file *file, uint64_t address)
{
	return find_section(file, address, &(GElf_Shdr){0});
}

static bool find_stub(const struct elf_file *file, uint64_t address, struct plt_stub *out)
{
	uint8_t code[2 * PLT_STUB_REACH];
	GElf_Shdr section;
	uint64_t at;
	size_t size;

	if (!find_section(file, address, &section))
		return false;
	at = address - section.sh_addr;
	at -= MIN(at, PLT_STUB_REACH);
	size = elf_file_read_some(file, elf_section_extent(&section), at, code, sizeof(code));
	return arch_find_plt_stub((struct bytes){code, size}, section.sh_addr + at, address, out);
}

static int match_slot(void *ctx, const void *entry, uint64_t index)
{
	const Elf64_Rela *relocation = entry;
	Elf64_Rela *wanted = ctx;

	(void)index;
	if (relocation->r_offset != wanted->r_offset)
		return 0;
	*wanted = *relocation;
	return 1;
}

static bool find_relocation(const struct elf_file *file, uint64_t slot, Elf64_Rela *out)
{
	*out = (Elf64_Rela){.r_offset = slot};
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		if (elf_file_scan(file, elf_file_section_named(file, sections[i]), sizeof(*out),
				  match_slot, out) > 0)
			return true;
	return false;
}

static bool read_import(const struct elf_file *file, const Elf64_Rela *relocation,
			struct symbol_name *name)
{
	struct symbol_table imports = symbol_table_dynamic(file);
	Elf64_Sym symbol;

	return arch_slot_kind(ELF64_R_TYPE(relocation->r_info)) == SLOT_SYMBOL &&
	       symbol_table_read(&imports, ELF64_R_SYM(relocation->r_info), &symbol, name);
}

bool plt_find(const struct symbol_index *index, uint64_t address, uint64_t *start,
	      struct symbol_name *name)
{
	struct plt_stub stub;
	Elf64_Rela relocation;

	if (!find_stub(index->binary, address, &stub) ||
	    !find_relocation(index->binary, stub.slot, &relocation))
		return false;
	*start = stub.start;
	if (arch_slot_kind(ELF64_R_TYPE(relocation.r_info)) == SLOT_IFUNC)
		return symbol_index_find_ifunc(index, relocation.r_addend, name);
	return read_import(index->binary, &relocation, name);
}

bool plt_import_at(const struct elf_file *file, uint64_t slot, struct symbol_name *name)
{
	Elf64_Rela relocation;

	return find_relocation(file, slot, &relocation) && read_import(file, &relocation, name);
}

uint64_t plt_slot_behind(const struct elf_file *file, uint64_t address)
{
	struct plt_stub stub;

	return find_stub(file, address, &stub) ? stub.slot : 0;
}

struct import_search {
	struct symbol_table imports;
	const char *name;
	uint64_t slot;
};

static int match_import(void *ctx, const void *entry, uint64_t index)
{
	const Elf64_Rela *relocation = entry;
	struct import_search *search = ctx;
	struct symbol_name name;
	Elf64_Sym symbol;

	(void)index;
	if (arch_slot_kind(ELF64_R_TYPE(relocation->r_info)) != SLOT_SYMBOL ||
	    !symbol_table_read(&search->imports, ELF64_R_SYM(relocation->r_info), &symbol, &name) ||
	    strcmp(name.text, search->name) != 0)
		return 0;
	search->slot = relocation->r_offset;
	return 1;
}

uint64_t plt_slot_of(const struct elf_file *file, const char *name)
{
	struct import_search search = {.imports = symbol_table_dynamic(file), .name = name};

	for (size_t i = 0; i < ARRAY_SIZE(sections) && !search.slot; i++)
		elf_file_scan(file, elf_file_section_named(file, sections[i]), sizeof(Elf64_Rela),
			      match_import, &search);
	return search.slot;
}
