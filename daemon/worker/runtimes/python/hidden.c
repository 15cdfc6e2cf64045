/*
 *	_PyRuntime	from 3.10 has a section, and before that sys.is_finalizing() reads from it
 *	eval function	is the one that complains of an unknown opcode
 *	version		starts _PyRuntime from 3.13, and is a text that Py_GetVersion() formats
 *
 * See ceval.c, getversion.c, pylifecycle.c and sysmodule.c in CPython's folder Python.
 */
#include "daemon/worker/runtimes/python/hidden.h"

#include <sys/param.h>

#include "daemon/worker/cfi/instruction.h"
#include "daemon/worker/elf/fde_starts.h"
#include "daemon/worker/runtimes/interpreter/binary.h"
#include "daemon/worker/runtimes/python/description.h"
#include "daemon/worker/runtimes/python/objects.h"
#include "daemon/worker/runtimes/python/references.h"

/* These bound the work for any file. */
#define MAX_SEARCHED (256 * MIB)
#define MAX_TEXTS 16
#define MAX_USES 64

#define CODE_PIECE (256 * KIB)
#define MAX_FORMAT 128
#define SMALL_FUNCTION 64

/* Of `finalizing` in the _PyRuntimeState of 3.8 and 3.9, and of `version` in _Py_DebugOffsets. */
#define FINALIZING_OFFSET 16
#define VERSION_OFFSET 8

struct search {
	const struct elf_file *file;
	struct python_parts *out;
	struct text {
		uint64_t address;
		bool is_version_format; /* or else the complaint */
	} texts[MAX_TEXTS];
	size_t text_count, uses;
	uint64_t version_user; /* an address in Py_GetVersion() */
	uint64_t callee;
	Elf64_Sym eval;
};

/* Distributors add their names before the format's end. */
static uint64_t text_start(const struct elf_file *file, uint64_t address)
{
	char before[MAX_FORMAT] = "";
	const char *end;

	elf_file_read_at(file, address - sizeof(before), before, sizeof(before));
	end = memrchr(before, '\0', sizeof(before));
	return end ? address - (before + sizeof(before) - 1 - end) : address;
}

static void find_text(struct search *search, const GElf_Phdr *segment, const char *text,
		      bool is_version_format)
{
	struct extent rest = {segment->p_offset, segment->p_filesz};

	while (search->text_count < MAX_TEXTS &&
	       (rest = elf_file_search(search->file, rest, text, strlen(text) + 1)).size) {
		uint64_t address = segment->p_vaddr + (rest.offset++ - segment->p_offset);

		rest.size--;
		search->texts[search->text_count++] = (struct text){
			is_version_format ? text_start(search->file, address) : address,
			is_version_format};
	}
}

static void find_texts(struct search *search, const GElf_Phdr *segment)
{
	find_text(search, segment, "(%.80s) %.80s", true);
	find_text(search, segment, "%U:%d: unknown opcode %d", false);
	find_text(search, segment, "unknown opcode", false);
}

static bool is_in_eval(void *ctx, uint64_t address)
{
	struct search *search = ctx;
	Elf64_Sym *eval = &search->eval;

	return fde_range_at(search->file, address, &eval->st_value, &eval->st_size) &&
	       eval->st_size >= PYTHON_MAX_TAIL_CALL_EVAL && address != eval->st_value;
}

/* The complaint may be in a small cold part, which jumps back into the function's middle. */
static bool find_eval(struct search *search, uint64_t pc)
{
	uint8_t part[PYTHON_MAX_TAIL_CALL_EVAL];
	Elf64_Sym *eval = &search->eval;
	struct bytes code = {.data = part};

	*eval = (Elf64_Sym){0};
	if (is_in_eval(search, pc))
		return true;
	code.size = elf_file_read_at(search->file, eval->st_value, part,
				     MIN(eval->st_size, sizeof(part)));
	return interpreter_any_jump(code, eval->st_value, is_in_eval, search);
}

static void add_eval(struct search *search, uint64_t pc)
{
	struct python_parts *out = search->out;

	if (out->eval_count < PYTHON_MAX_EVALS && find_eval(search, pc) &&
	    (!out->eval_count || out->evals[out->eval_count - 1].st_value != search->eval.st_value))
		out->evals[out->eval_count++] = search->eval;
}

static bool take_use(void *ctx, struct reference reference)
{
	struct search *search = ctx;

	for (size_t i = 0; i < search->text_count && search->uses < MAX_USES; i++) {
		if (reference.address != search->texts[i].address)
			continue;
		search->uses++;
		if (search->texts[i].is_version_format)
			search->version_user = reference.pc;
		else
			add_eval(search, reference.pc);
	}
	return false;
}

/* The pieces overlap, since an address can take several instructions. */
static void scan_code(const struct elf_file *file, uint64_t start, uint64_t size,
		      bool (*visit)(void *ctx, struct reference reference), void *ctx)
{
	CLEANUP(freep) uint8_t *piece = malloc(CODE_PIECE);

	for (uint64_t at = 0; piece && at < size; at += CODE_PIECE - 4 * KIB) {
		struct bytes code = {piece, elf_file_read_at(file, start + at, piece,
							     MIN(size - at, CODE_PIECE))};

		if (python_any_reference(code, start + at, visit, ctx) || code.size < CODE_PIECE)
			break;
	}
}

static void find_uses(struct search *search, const GElf_Phdr *segment)
{
	if (search->text_count && (segment->p_flags & PF_X))
		scan_code(search->file, segment->p_vaddr, segment->p_filesz, take_use, search);
}

static void search_constants(struct search *search,
			     void (*visit)(struct search *search, const GElf_Phdr *segment))
{
	uint64_t allowance = MAX_SEARCHED;
	GElf_Phdr segment;

	for (size_t i = 0; elf_file_next_segment(search->file, PT_LOAD, &i, &segment);) {
		if (segment.p_flags & PF_W)
			continue;
		segment.p_filesz = MIN(segment.p_filesz, allowance);
		allowance -= segment.p_filesz;
		visit(search, &segment);
	}
}

/* Gives 0 for a text that is not like 3.11.2, 3.11.2+ or 3.12.0rc1. */
static uint32_t parse_version(const char *text)
{
	uint32_t hex = 0;
	char *end;

	for (int shift = 24; shift; shift -= 8, text = end + (shift != 0)) {
		unsigned long number = strtoul(text, &end, 10);

		if (end == text || number > UINT8_MAX || (shift > 8 && *end != '.'))
			return 0;
		hex |= number << shift;
	}
	if (*text != 'a' && *text != 'b' && *text != 'r')
		return hex | 0xf0;
	hex |= *text == 'r' ? 0xc0 : 0xa0 + (*text - 'a') * 0x10;
	return hex | (strtoul(text + strspn(text, "abrc"), NULL, 10) & 0xf);
}

static bool take_version(void *ctx, struct reference reference)
{
	struct search *search = ctx;
	char text[sizeof("3.100.100rc10+")] = "";

	elf_file_read_at(search->file, reference.address, text, sizeof(text) - 1);
	search->out->version = parse_version(text);
	return search->out->version;
}

static void find_version(struct search *search)
{
	struct python_parts *out = search->out;
	uint64_t start, size;

	if (python_has_description(search->file, out->runtime))
		elf_file_read_at(search->file, out->runtime + VERSION_OFFSET, &out->version,
				 sizeof(out->version));
	else if (search->version_user &&
		 fde_range_at(search->file, search->version_user, &start, &size))
		scan_code(search->file, start, MIN(size, CODE_PIECE), take_version, search);
}

/* _PyRuntime starts as zeros, so the file does not have it. It may have a GOT slot for it. */
static bool take_finalizing(void *ctx, struct reference reference)
{
	struct search *search = ctx;
	uint64_t pointer;

	if (!reference.is_load)
		return false;
	pointer = elf_file_pointer_at(search->file, reference.address);
	if (!elf_file_extent_at(search->file, reference.address).size)
		search->out->runtime = reference.address - FINALIZING_OFFSET;
	else if (!elf_file_extent_at(search->file, pointer).size)
		search->out->runtime = pointer;
	else
		search->callee = pointer;
	return true;
}

/* Reads a function up to its first call, and sets either `runtime` or `callee`. */
static void read_finalizing(struct search *search, uint64_t function)
{
	uint8_t code[SMALL_FUNCTION];
	size_t size = elf_file_read_at(search->file, function, code, sizeof(code)), at = 0;
	struct instruction last = {0};

	for (; at < size && last.flow == FLOW_NEXT; at += last.size)
		instruction_decode((struct bytes){code + at, size - at}, function + at, &last);
	search->callee = last.flow == FLOW_CALL ? last.target : 0;
	python_any_reference((struct bytes){code, MIN(at, size)}, function, take_finalizing,
			     search);
}

/* Unless it is inlined, _Py_IsFinalizing() does the work. */
static void find_old_runtime(struct search *search)
{
	search->callee = python_find_builtin(search->file, "is_finalizing");
	for (int depth = 0; depth < 2 && search->callee && !search->out->runtime; depth++)
		read_finalizing(search, search->callee);
}

bool python_find_hidden(const struct elf_file *file, struct python_parts *out)
{
	struct search search = {.file = file, .out = out};
	GElf_Shdr section;

	out->code_type = python_find_code_type(file);
	if (!out->code_type)
		return false;
	if (elf_file_section_of_name(file, ".PyRuntime", &section))
		out->runtime = section.sh_addr;
	search_constants(&search, find_texts);
	search_constants(&search, find_uses);
	find_version(&search);
	if (!out->runtime && (out->version >> 16 == 0x308 || out->version >> 16 == 0x309))
		find_old_runtime(&search);
	return true;
}
