/* Recognises Perl by the symbols that it exports to extensions, and names its frames. */
#include <sys/stat.h>

#include "daemon/worker/runtimes/interpreter/binary.h"
#include "daemon/worker/runtimes/interpreter/interpreter.h"
#include "daemon/worker/runtimes/perl/layouts.h"
#include "daemon/worker/symbols/plt.h"
#include "daemon/worker/elf/symbol_table.h"

#define MAX_OPTIONS 1024

enum {
	LOOP,
	DEBUG_LOOP,
	COUNTING_LOOP, /* of a build whose stack counts references */
	LEAVE_SCOPE,
	REVISION,
	VERSION,
	SUBVERSION,
	OPTIONS,
	CALLERS,
	GLOBALS = CALLERS + PERL_CALLERS,
	SYMBOLS = GLOBALS + PERL_VARIABLES,
};

static const char *const symbol_names[SYMBOLS] = {
	[LOOP] = "Perl_runops_standard",
	[DEBUG_LOOP] = "Perl_runops_debug",
	[COUNTING_LOOP] = "Perl_runops_wrap",
	[LEAVE_SCOPE] = "Perl_leave_scope",
	[REVISION] = "PL_revision",
	[VERSION] = "PL_version",
	[SUBVERSION] = "PL_subversion",
	[OPTIONS] = "PL_bincompat_options",
	[CALLERS + PERL_CALL_SV] = "Perl_call_sv",
	[CALLERS + PERL_AMAGIC_CALL] = "Perl_amagic_call",
	[CALLERS + PERL_EVAL_SV] = "Perl_eval_sv",
	[CALLERS + PERL_RUN] = "perl_run",
	[GLOBALS + PERL_OP] = "PL_op",
	[GLOBALS + PERL_COP] = "PL_curcop",
	[GLOBALS + PERL_STACK] = "PL_curstackinfo",
	[GLOBALS + PERL_SAVES] = "PL_savestack",
	[GLOBALS + PERL_JMPENV] = "PL_top_env",
	[GLOBALS + PERL_THREAD_KEY] = "PL_thr_key",
	[GLOBALS + PERL_FIRST_INTERPRETER] = "PL_curinterp",
};

/* These move the fields of a glob. */
static const char *const other_layouts[] = {" USE_LONG_DOUBLE", " USE_QUADMATH"};

struct binary {
	const struct elf_file *file;
	Elf64_Sym symbols[SYMBOLS];
	struct perl_info perl;
};

static unsigned read_byte(const struct binary *binary, int symbol)
{
	uint8_t byte;

	return interpreter_read_symbol(binary->file, &binary->symbols[symbol], 0, &byte, 1) ? byte
											    : 0;
}

static bool find_layout(struct binary *binary)
{
	if (read_byte(binary, REVISION) != 5)
		return false;
	for (size_t i = 0; i < PERL_LAYOUTS; i++) {
		if (perl_layout_at(i).version == read_byte(binary, VERSION)) {
			binary->perl.layout = perl_layout_at(i);
			binary->perl.layout.interpreter_jump += sizeof(struct stat);
			return true;
		}
	}
	return false;
}

/* Sets `threaded`, and returns whether the build's options leave the layout as it is. */
static bool read_options(struct binary *binary)
{
	const Elf64_Sym *symbol = &binary->symbols[OPTIONS];
	char options[MAX_OPTIONS + 1] = "";

	if (symbol->st_size > MAX_OPTIONS ||
	    !interpreter_read_symbol(binary->file, symbol, 0, options, symbol->st_size))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(other_layouts); i++) {
		if (strstr(options, other_layouts[i]))
			return false;
	}
	binary->perl.threaded = strstr(options, " USE_ITHREADS") != NULL;
	return !binary->symbols[COUNTING_LOOP].st_value;
}

/* A build that has several interpreters but no threads lacks both sets. */
static bool find_globals(struct binary *binary)
{
	int first = binary->perl.threaded ? PERL_THREAD_KEY : 0;
	int limit = binary->perl.threaded ? PERL_VARIABLES : PERL_THREAD_KEY;

	for (int i = first; i < limit; i++) {
		uint64_t address = binary->symbols[GLOBALS + i].st_value, slot;

		if (!address)
			return false;
		slot = plt_slot_of(binary->file, symbol_names[GLOBALS + i]);
		binary->perl.globals[i] = slot ?: address;
		binary->perl.indirect |= slot ? 1U << i : 0;
	}
	return true;
}

static bool find_callers(struct binary *binary)
{
	for (int i = 0; i < PERL_CALLERS; i++) {
		const Elf64_Sym *symbol = &binary->symbols[CALLERS + i];

		if (!symbol->st_size || symbol->st_size > PERL_SIZE_MASK)
			return false;
		binary->perl.callers[i] = symbol->st_value << PERL_SIZE_BITS | symbol->st_size;
	}
	return true;
}

static void describe(struct binary *binary, struct runtime_info *info)
{
	binary->perl.uses_glibc = interpreter_uses_glibc(binary->file);
	memcpy(info->data, &binary->perl, sizeof(binary->perl));
	for (int i = 0; i < PERL_CALLERS; i++)
		interpreter_add_range(info, &binary->symbols[CALLERS + i],
				      i == PERL_RUN ? PERL_ROLE_MAIN : PERL_ROLE_CALLER);
	interpreter_add_range(info, &binary->symbols[LEAVE_SCOPE], PERL_ROLE_CLEANUP);
}

static bool recognize(const struct elf_file *file, struct runtime_info *info)
{
	struct binary binary = {.file = file};

	if (!symbols_find(file, symbol_names, SYMBOLS, binary.symbols))
		return false;
	if (read_byte(&binary, REVISION))
		(void)snprintf(info->version, sizeof(info->version), "%u.%u.%u",
			       read_byte(&binary, REVISION), read_byte(&binary, VERSION),
			       read_byte(&binary, SUBVERSION));
	info->supported = find_layout(&binary) && read_options(&binary) && find_globals(&binary) &&
			  find_callers(&binary);
	if (!info->supported)
		return true;
	describe(&binary, info);
	for (int i = LOOP; i <= DEBUG_LOOP; i++) {
		if (binary.symbols[i].st_value)
			interpreter_find_eval_parts(file, &binary.symbols[i], PERL_ROLE_LOOP, info);
	}
	return true;
}

static int name_code(struct interpreter_frame *frame, const struct object_names **out)
{
	struct interpreter_code *code = &frame->code;

	if (code->traits == PERL_IS_ORPHAN)
		code->scope = "__ANON__";
	else if (code->traits == PERL_IS_EVAL)
		code->name = "(eval)";
	else if (code->traits == PERL_IS_MAIN)
		code->name = "(main)";
	return interpreter_name(code, "::", frame->detail, out);
}

const struct runtime_reader perl_reader = {
	.product = "Perl",
	.recognize = recognize,
	.signature = "Can't \"goto\" into the middle of a foreach loop", /* pp_ctl.c */
	.inspector = &interpreter_inspector,
	.name_code = name_code,
};
