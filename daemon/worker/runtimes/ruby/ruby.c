/* Recognises Ruby by the symbols that it exports to extensions, and names its frames. */
#include <pthread.h>
#include <setjmp.h>

#include "daemon/worker/runtimes/interpreter/binary.h"
#include "daemon/worker/runtimes/interpreter/interpreter.h"
#include "daemon/worker/runtimes/interpreter/machine_code.h"
#include "daemon/worker/runtimes/ruby/label.h"
#include "daemon/worker/runtimes/ruby/layouts.h"
#include "daemon/worker/elf/fde_starts.h"
#include "daemon/worker/symbols/plt.h"
#include "daemon/worker/elf/symbol_table.h"

/* The functions that are read have a few kB. */
#define MAX_FUNCTION_SIZE (64 << 10)
#define MAX_CALLS 32

#define BUILTIN_JUMP_BUFFER_SIZE (5 * sizeof(void *))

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

/* What Ruby can be built to call in place of __builtin_setjmp(). All fill the same buffer. */
static const char *const setjmp_names[] = {"_setjmp", "setjmp", "__sigsetjmp", "sigsetjmp"};

struct binary {
	const struct elf_file *file;
	Elf64_Sym symbols[SYMBOLS];
	uint64_t setjmp_slots[ARRAY_SIZE(setjmp_names)];
	uint8_t code[MAX_FUNCTION_SIZE]; /* of the function that was read last */
};

/* Gives no code unless a function starts at the address. */
static struct machine_function function_at(struct binary *binary, uint64_t address)
{
	uint64_t start, size;

	if (!address || !fde_range_at(binary->file, address, &start, &size) || start != address ||
	    size > sizeof(binary->code))
		return (struct machine_function){0};
	size = elf_file_read_at(binary->file, address, binary->code, size);
	return (struct machine_function){{binary->code, size}, address};
}

static struct machine_function exported(struct binary *binary, int symbol)
{
	return function_at(binary, binary->symbols[symbol].st_value);
}

typedef bool function_test(const struct binary *binary, struct machine_function function);

/* Gives the first of an exported function and its callees that passes the test, or no code. */
static struct machine_function search_from(struct binary *binary, int symbol, function_test *test)
{
	struct machine_call candidates[1 + MAX_CALLS] = {
		{.target = binary->symbols[symbol].st_value}};
	size_t count = 1 + machine_find_calls(exported(binary, symbol), candidates + 1, MAX_CALLS);

	for (size_t i = 0; i < count; i++) {
		struct machine_function function = function_at(binary, candidates[i].target);

		if (test(binary, function))
			return function;
	}
	return (struct machine_function){0};
}

/* Gives the return address of the function's call of the C library's setjmp(), or 0. */
static uint64_t find_setjmp(const struct binary *binary, struct machine_function function)
{
	struct machine_call calls[MAX_CALLS];
	size_t count = machine_find_calls(function, calls, MAX_CALLS);

	for (size_t i = 0; i < count; i++) {
		uint64_t slot = plt_slot_behind(binary->file, calls[i].target) ?: calls[i].target;

		for (size_t j = 0; j < ARRAY_SIZE(setjmp_names); j++) {
			if (slot == binary->setjmp_slots[j])
				return calls[i].next;
		}
	}
	return 0;
}

static bool sets_jump(const struct binary *binary, struct machine_function function)
{
	return find_setjmp(binary, function) || machine_sets_jump(function);
}

static bool reads_names(const struct binary *binary, struct machine_function function)
{
	(void)binary;
	return machine_find_pair(function, COUNT_TO_NAMES);
}

static bool reads_tls(const struct binary *binary, struct machine_function function)
{
	struct interpreter_tls tls;

	(void)binary;
	return machine_find_tls(function, &tls);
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
	for (size_t i = RUBY_LAYOUTS; i--;) {
		if (ruby_layout_at(i).version <= version &&
		    ruby_layout_at(i).version / 100 == version / 100) {
			*out = ruby_layout_at(i);
			out->vm_shapes += out->vm_shapes ? 2 * sizeof(pthread_mutex_t) : 0;
			return true;
		}
	}
	return false;
}

static bool describe(struct binary *binary, uint32_t version, struct ruby_info *ruby)
{
	struct machine_function exec =
		search_from(binary, binary->symbols[EXEC].st_value ? EXEC : EVAL, sets_jump);

	ruby->exec_start = exec.address;
	ruby->exec_size = exec.code.size;
	ruby->exec_resume = find_setjmp(binary, exec);
	ruby->jump_buffer_size = ruby->exec_resume ? sizeof(jmp_buf) : BUILTIN_JUMP_BUFFER_SIZE;
	ruby->names =
		machine_find_pair(search_from(binary, ID_TO_STRING, reads_names), COUNT_TO_NAMES);
	ruby->vm = binary->symbols[VM].st_value;
	ruby->uses_glibc = interpreter_uses_glibc(binary->file);
	return find_layout(version, &ruby->layout) && ruby->exec_size && ruby->names &&
	       interpreter_find_segment(binary->file, ruby->exec_start, &ruby->text_start,
					&ruby->text_size) &&
	       machine_find_tls(search_from(binary, SOURCE_LINE, reads_tls), &ruby->context);
}

static bool recognize(const struct elf_file *file, struct runtime_info *info)
{
	struct binary binary = {.file = file};
	struct ruby_info ruby = {0};
	uint32_t version;

	if (!symbols_find(file, symbol_names, SYMBOLS, binary.symbols) ||
	    !binary.symbols[SOURCE_LINE].st_value)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(setjmp_names); i++)
		binary.setjmp_slots[i] = plt_slot_of(file, setjmp_names[i]);
	version = find_version(&binary, info->version, sizeof(info->version));
	info->supported = describe(&binary, version, &ruby);
	if (!info->supported)
		return true;
	reader_add_range(info, ruby.exec_start, ruby.exec_size, RUBY_ROLE_EXEC);
	info->default_role = RUBY_ROLE_LIBRARY;
	info->jit_code_role = RUBY_ROLE_GENERATED;
	memcpy(info->data, &ruby, sizeof(ruby));
	return true;
}

static int name_code(struct interpreter_frame *frame, const struct object_names **out)
{
	CLEANUP(freep) char *label = frame->code.name ? ruby_label(&frame->code) : NULL;

	if (frame->code.name && !label)
		return -ENOMEM;
	return interpreter_name(&(struct interpreter_code){.name = label, .file = frame->code.file},
				"", frame->detail, out);
}

const struct runtime_reader ruby_reader = {
	.product = "Ruby",
	.recognize = recognize,
	.signature = "-- Control frame information ----", /* vm_dump.c */
	.inspector = &interpreter_inspector,
	.name_code = name_code,
};
