/*
 * Recognises LuaJIT by the CFI of its interpreter, which neither stripping nor static linking
 * removes. See emit_asm_debug() in LuaJIT's src/vm_x64.dasc and src/vm_arm64.dasc.
 */
#include <ctype.h>

#include "daemon/worker/elf/fde_starts.h"
#include "daemon/worker/elf/symbol_table.h"
#include "daemon/worker/runtimes/luajit/interpreter.h"
#include "daemon/worker/runtimes/luajit/names.h"

/* A CIE from its id on: it has a personality routine and no LSDA, unlike nearly all of a
 * compiler's. */
static const char cie_start[] = "\0\0\0\0\1zPR\0\1\x78";

/* After the return address's register: the size of the augmentation, and a direct pointer. */
static const char cie_rest[] = "\6\x1b";

#define MAX_CANDIDATES 64
#define PRODUCT "LuaJIT"

struct fde_start {
	uint32_t length, cie;
	int32_t code;
	uint32_t size;
};

/* Reads the FDE that follows a CIE, if that is as the interpreter's. */
static bool read_candidate(const struct elf_file *file, uint64_t id, struct fde_start *fde,
			   uint64_t *offset)
{
	char rest[sizeof(cie_rest) - 1];
	uint32_t length;

	if (elf_file_read(file, id - sizeof(length), &length, sizeof(length)) < 0 ||
	    elf_file_read(file, id + sizeof(cie_start), rest, sizeof(rest)) < 0 ||
	    memcmp(rest, cie_rest, sizeof(rest)) != 0)
		return false;
	*offset = id + length;
	return elf_file_read(file, *offset, fde, sizeof(*fde)) == 0 &&
	       fde->size >= LUAJIT_MIN_INTERPRETER && fde->size <= LUAJIT_MAX_INTERPRETER;
}

static bool find_interpreter(const struct elf_file *file, struct runtime_range *out)
{
	GElf_Shdr section;
	const char *name;
	struct extent rest;
	size_t index = 0;

	while ((name = elf_file_next_section(file, &index, &section)) &&
	       strcmp(name, ".eh_frame") != 0)
		continue;
	rest = name ? elf_section_extent(&section) : (struct extent){0};
	for (int i = 0; rest.size && i < MAX_CANDIDATES; i++) {
		struct fde_start fde;
		uint64_t offset;

		rest = elf_file_search(file, rest, cie_start, sizeof(cie_start) - 1);
		if (rest.size && read_candidate(file, rest.offset, &fde, &offset)) {
			offset += offsetof(struct fde_start, code);
			*out = (struct runtime_range){.start = section.sh_addr + offset -
							       section.sh_offset + fde.code,
						      .size = fde.size};
			return true;
		}
		rest = (struct extent){rest.offset + 1, rest.size - !!rest.size};
	}
	return false;
}

/* Gives as much as can be read. `code` is for the caller to free. */
static struct bytes read_code(const struct elf_file *file, uint64_t address, uint64_t size,
			      uint8_t **code)
{
	*code = size <= LUAJIT_MAX_INTERPRETER ? malloc(size) : NULL;
	return (struct bytes){*code, *code ? elf_file_read_at(file, address, *code, size) : 0};
}

static int study(const struct elf_file *file, struct runtime_range range, struct luajit_info *info,
		 struct cfi_overlay *rows)
{
	CLEANUP(freep) uint8_t *code = NULL;

	return luajit_study_interpreter(read_code(file, range.start, range.size, &code),
					range.start, info, rows);
}

static void find_version(const struct elf_file *file, struct runtime_info *info)
{
	struct extent text = elf_file_search(file, elf_file_section_named(file, ".rodata"),
					     PRODUCT " 2.", strlen(PRODUCT " 2."));

	elf_file_read_some(file, text, strlen(PRODUCT " "), info->version,
			   sizeof(info->version) - 1);
	for (char *at = info->version; *at; at++) {
		if (!isgraph((unsigned char)*at))
			memset(at, 0, strlen(at));
	}
}

static bool recognize(const struct elf_file *file, struct runtime_info *info)
{
	static const char *const exported = "luaJIT_setmode";
	struct runtime_range range;
	struct luajit_info luajit;
	bool has_interpreter = find_interpreter(file, &range), is_exported;
	Elf64_Sym symbol;

	info->supported = has_interpreter && study(file, range, &luajit, NULL) == 0;
	is_exported = symbols_find(file, &exported, 1, &symbol);
	if (!has_interpreter && !is_exported)
		return false;
	find_version(file, info);
	/* A refused build's traces would otherwise be unwound past the interpreter. */
	info->jit_code_role = info->supported ? LUAJIT_ROLE_GENERATED : RUNTIME_ROLE_UNSUPPORTED;
	if (!info->supported)
		return is_exported || *info->version;
	reader_add_range(info, range.start, range.size, LUAJIT_ROLE_INTERPRETER);
	memcpy(info->data, &luajit, sizeof(luajit));
	return true;
}

static int list_rows(const struct elf_file *file, struct cfi_overlay *out)
{
	struct runtime_range range;
	struct luajit_info luajit;
	CLEANUP(freep) uint8_t *code = NULL;
	uint64_t start, size;
	int r = find_interpreter(file, &range) ? study(file, range, &luajit, out) : -ENOEXEC;

	if (r < 0 || !fde_range_at(file, range.start + range.size, &start, &size))
		return r;
	return luajit_mend_ffi_call(read_code(file, start, size, &code), start, out);
}

const struct runtime_reader luajit_reader = {
	.product = PRODUCT,
	.recognize = recognize,
	.signature = "unknown or malformed optimization flag", /* src/lj_errmsg.h */
	.find_version = find_version,
	.list_rows = list_rows,
	.inspector = &interpreter_inspector,
	.name_code = luajit_name_code,
};
