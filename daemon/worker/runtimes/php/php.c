/* Recognises PHP by the symbols that it exports to extensions, and names its frames. */
#include "daemon/worker/runtimes/interpreter/binary.h"
#include "daemon/worker/runtimes/interpreter/interpreter.h"
#include "daemon/worker/runtimes/php/binary.h"
#include "daemon/worker/runtimes/php/layouts.h"
#include "daemon/worker/symbols/plt.h"
#include "daemon/worker/elf/symbol_table.h"

#define PROLOGUE_SIZE 256

/* After this, the name of an anonymous class has a NUL, and then what makes it unique. */
#define ANONYMOUS "@anonymous"

/* Enough for the call in _start, whose symbol has no size in some builds. */
#define START_SIZE 64

enum {
	VM_KIND,
	EVAL,
	GLOBALS, /* a thread-safe build has none */
	MAKE_CONTEXT,
	START,
	FIRST_ROOT,
	SCRIPT = FIRST_ROOT,
	SCRIPT_SINCE_8_3,
	SHUTDOWN,
	SYMBOLS
};

static const char *const symbol_names[SYMBOLS] = {
	[VM_KIND] = "zend_vm_kind",	     [EVAL] = "execute_ex",
	[GLOBALS] = "executor_globals",	     [MAKE_CONTEXT] = "make_fcontext",
	[SCRIPT] = "php_execute_script",     [SCRIPT_SINCE_8_3] = "php_execute_script_ex",
	[SHUTDOWN] = "php_request_shutdown", [START] = "_start",
};

static bool find_layout(const struct elf_file *file, uint32_t version, struct php_layout *out)
{
	for (size_t i = 0; i < PHP_LAYOUTS && php_layout_at(i).version <= version; i++) {
		*out = php_layout_at(i);
		if (out->version == version)
			return true;
		if (i + 1 < PHP_LAYOUTS && version < php_layout_at(i + 1).version)
			return php_derive_layout(file, version, out);
	}
	return false;
}

/* Leaves `dispatch` as 0 if generated code can't be unwound. */
static void describe_code(const struct elf_file *file, const Elf64_Sym *eval, struct php_info *php)
{
	uint8_t code[PROLOGUE_SIZE];
	size_t offset;

	if (!interpreter_read_symbol(file, eval, 0, code, sizeof(code)))
		return;
	offset = php_find_dispatch((struct bytes){code, sizeof(code)});
	if (!offset || offset >= eval->st_size ||
	    !interpreter_find_segment(file, eval->st_value, &php->text, &php->text_size))
		return;
	php->dispatch = eval->st_value + offset;
	php->matcher_slot = plt_slot_of(file, "pcre2_jit_match_8");
}

static bool recognize(const struct elf_file *file, struct runtime_info *info)
{
	Elf64_Sym symbols[SYMBOLS];
	struct php_info php = {0};
	uint32_t version;

	if (!symbols_find(file, symbol_names, SYMBOLS, symbols) || !symbols[EVAL].st_value)
		return false;
	version = php_find_version(file, info->version, sizeof(info->version));
	php.globals = symbols[GLOBALS].st_value;
	info->supported = php.globals && find_layout(file, version, &php.layout);
	if (!php.globals)
		reader_set_product(info, "thread-safe PHP");
	if (!info->supported)
		return true;
	interpreter_find_eval_parts(file, &symbols[EVAL], PHP_ROLE_EVAL, info);
	interpreter_add_range(info, &symbols[MAKE_CONTEXT], PHP_ROLE_FIBER_ROOT);
	symbols[START].st_size = symbols[START].st_size ?: START_SIZE;
	interpreter_add_range(info, &symbols[START], PHP_ROLE_START);
	for (int i = FIRST_ROOT; i < SYMBOLS; i++)
		interpreter_add_range(info, &symbols[i], PHP_ROLE_ROOT);
	describe_code(file, &symbols[EVAL], &php);
	if (php.dispatch)
		info->jit_code_role = PHP_ROLE_GENERATED;
	memcpy(info->data, &php, sizeof(php));
	return true;
}

static void find_version(const struct elf_file *file, struct runtime_info *info)
{
	php_find_version(file, info->version, sizeof(info->version));
}

static int name_code(struct interpreter_frame *frame, const struct object_names **out)
{
	struct interpreter_code code = frame->code;
	const char *mark = code.scope ? strstr(code.scope, ANONYMOUS) : NULL;
	char class[INTERPRETER_MAX_TEXT];

	if (code.traits & PHP_TOP_LEVEL)
		code.name = "{main}";
	/* Without its class, a method would pass for a function. */
	if ((code.traits & PHP_METHOD) && !code.scope)
		code.name = NULL;
	if (mark) {
		(void)snprintf(class, sizeof(class), "%.*s" ANONYMOUS, (int)(mark - code.scope),
			       code.scope);
		code.scope = class;
	}
	return interpreter_name(&code, "::", frame->detail, out);
}

const struct runtime_reader php_reader = {
	.product = "PHP",
	.recognize = recognize,
	.signature = " bytes exhausted (tried to allocate ", /* Zend/zend_alloc.c */
	.find_version = find_version,
	.inspector = &interpreter_inspector,
	.name_code = name_code,
};
