/*
 * Recognises Ruby by the symbols that it exports to extensions, and takes its layout from a table.
 */
#include <pthread.h>

#include "daemon/runtimes/interpreter/worker/binary.h"
#include "daemon/runtimes/reader.h"
#include "daemon/runtimes/ruby/worker/arch.h"
#include "daemon/runtimes/ruby/worker/layouts.h"
#include "daemon/symbols/fde_starts.h"
#include "daemon/symbols/symbol_search.h"

/* The functions that are read have a few kB. */
#define MAX_FUNCTION_SIZE (64 << 10)
#define MAX_CALLEES 32

/* In symbol.c's table, from the count of IDs to the array of their names. */
#define COUNT_TO_NAMES 16

enum {
	VERSION,
	PATCHLEVEL,
	ENGINE,
	SOURCE_LINE,
	ID_TO_STRING,
	EVAL,
	EXEC,
	VM,
	SYMBOLS
};

static const char *const symbol_names[SYMBOLS] = {
	[VERSION] = "ruby_version",	 [PATCHLEVEL] = "ruby_patchlevel", [ENGINE] = "ruby_engine",
	[SOURCE_LINE] = "rb_sourceline", [ID_TO_STRING] = "rb_id2str",	   [EVAL] = "rb_iseq_eval",
	[EXEC] = "rb_vm_exec",		 [VM] = "ruby_current_vm_ptr",
};

struct binary {
	const struct elf_file *file;
	Elf64_Sym symbols[SYMBOLS];
	uint8_t code[MAX_FUNCTION_SIZE]; /* of the function that was read last */
};

/* Gives no code unless a function starts at the address. */
static struct ruby_function function_at(struct binary *binary, uint64_t address)
{
	uint64_t start, size;

	if (!address || !fde_range_at(binary->file, address, &start, &size) || start != address ||
	    size > sizeof(binary->code))
		return (struct ruby_function){0};
	size = elf_file_read_some(binary->file, elf_file_extent_at(binary->file, address), 0,
				  binary->code, size);
	return (struct ruby_function){{binary->code, size}, address};
}

static struct ruby_function exported(struct binary *binary, int symbol)
{
	return function_at(binary, binary->symbols[symbol].st_value);
}

/* Gives the first of an exported function and its callees that passes the test, or no code. */
static struct ruby_function search_from(struct binary *binary, int symbol,
					bool (*test)(struct ruby_function function))
{
	uint64_t candidates[1 + MAX_CALLEES] = {binary->symbols[symbol].st_value};
	size_t count =
		1 + ruby_arch_find_callees(exported(binary, symbol), candidates + 1, MAX_CALLEES);

	for (size_t i = 0; i < count; i++) {
		struct ruby_function function = function_at(binary, candidates[i]);

		if (test(function))
			return function;
	}
	return (struct ruby_function){0};
}

static bool reads_names(struct ruby_function function)
{
	return ruby_arch_find_pair(function, COUNT_TO_NAMES);
}

static bool reads_tls(struct ruby_function function)
{
	struct ruby_tls tls;

	return ruby_arch_find_tls(function, &tls);
}

/* Returns the version as the table has it, or 0 for one that is no release of CRuby. */
static uint32_t find_version(const struct binary *binary, char *text, size_t size)
{
	const Elf64_Sym *version = &binary->symbols[VERSION];
	char engine[sizeof("ruby")], *rest = text;
	int32_t patchlevel;
	uint32_t number = 0;

	if (version->st_size >= size ||
	    !interpreter_read_symbol(binary->file, version, 0, text, version->st_size))
		return 0;
	for (int i = 0; i < 3; i++) {
		unsigned long part = strtoul(rest, &rest, 10);

		if (part >= 100 || *rest != (i < 2 ? '.' : '\0'))
			return 0;
		number = number * 100 + part;
		rest++;
	}
	if (!interpreter_read_symbol(binary->file, &binary->symbols[ENGINE], 0, engine,
				     sizeof(engine)) ||
	    memcmp(engine, "ruby", sizeof(engine)) != 0 ||
	    !interpreter_read_symbol(binary->file, &binary->symbols[PATCHLEVEL], 0, &patchlevel,
				     sizeof(patchlevel)))
		return 0;
	return patchlevel < 0 ? 0 : number;
}

/* The table is in order, and a row also serves the later releases of its series. */
static bool find_layout(uint32_t version, struct ruby_layout *out)
{
	for (size_t i = ARRAY_SIZE(ruby_layouts); i--;) {
		if (ruby_layouts[i].version <= version &&
		    ruby_layouts[i].version / 100 == version / 100) {
			*out = ruby_layouts[i];
			out->vm_shapes += out->vm_shapes ? 2 * sizeof(pthread_mutex_t) : 0;
			return true;
		}
	}
	return false;
}

static bool describe(struct binary *binary, uint32_t version, struct ruby_facts *ruby)
{
	struct ruby_function exec = search_from(
		binary, binary->symbols[EXEC].st_value ? EXEC : EVAL, ruby_arch_sets_jump);

	ruby->exec_start = exec.address;
	ruby->exec_size = exec.code.size;
	ruby->names =
		ruby_arch_find_pair(search_from(binary, ID_TO_STRING, reads_names), COUNT_TO_NAMES);
	ruby->vm = binary->symbols[VM].st_value;
	ruby->uses_glibc = interpreter_uses_glibc(binary->file);
	return find_layout(version, &ruby->layout) && ruby->exec_size && ruby->names &&
	       interpreter_find_segment(binary->file, ruby->exec_start, &ruby->text_start,
					&ruby->text_size) &&
	       ruby_arch_find_tls(search_from(binary, SOURCE_LINE, reads_tls), &ruby->context) &&
	       interpreter_draw_key(ruby->key);
}

static bool recognize(const struct elf_file *file, struct runtime_facts *facts)
{
	CLEANUP(freep) struct binary *binary = NULL;
	struct ruby_facts ruby = {0};
	Elf64_Sym symbols[SYMBOLS];
	uint32_t version;

	if (!symbols_find(file, symbol_names, SYMBOLS, symbols) || !symbols[SOURCE_LINE].st_value)
		return false;
	binary = malloc(sizeof(*binary));
	if (!binary)
		return false;
	binary->file = file;
	memcpy(binary->symbols, symbols, sizeof(symbols));
	version = find_version(binary, facts->version, sizeof(facts->version));
	facts->supported = describe(binary, version, &ruby);
	if (!facts->supported) {
		facts->default_role = RUNTIME_ROLE_UNSUPPORTED;
		return true;
	}
	facts->ranges[facts->range_count++] =
		(struct runtime_range){ruby.exec_start, ruby.exec_size, RUBY_ROLE_EXEC};
	facts->default_role = RUBY_ROLE_LIBRARY;
	facts->own_code_role = RUBY_ROLE_GENERATED;
	memcpy(facts->data, &ruby, sizeof(ruby));
	return true;
}

const struct runtime_reader ruby_reader = {.recognize = recognize};
