/*
 * Recognises CPython by the symbols that it exports to extensions, or else by its content, and
 * names its frames. The layout comes from the binary's own description if it has one, whatever its
 * version, or else the table.
 */
#include "daemon/worker/runtimes/interpreter/binary.h"
#include "daemon/worker/runtimes/interpreter/interpreter.h"
#include "daemon/worker/runtimes/python/code_type.h"
#include "daemon/worker/runtimes/python/description.h"
#include "daemon/worker/runtimes/python/greenlet.h"
#include "daemon/worker/runtimes/python/hidden.h"
#include "daemon/worker/runtimes/python/layouts.h"
#include "daemon/worker/runtimes/python/lines.h"
#include "daemon/worker/runtimes/python/threads.h"
#include "daemon/worker/elf/symbol_table.h"

#define RELEASE_CANDIDATE 0xc /* before it, layouts still change */
#define FINAL_RELEASE 0xf

enum {
	CODE_TYPE,
	EVAL,
	OLD_EVAL,
	RUNTIME,
	VERSION,
	SINCE_3_8,
	SINCE_3_9,
	SINCE_3_10,
	SYMBOLS
};

static const char *const symbol_names[SYMBOLS] = {
	[CODE_TYPE] = "PyCode_Type",	   [EVAL] = "_PyEval_EvalFrameDefault",
	[OLD_EVAL] = "PyEval_EvalFrameEx", [RUNTIME] = "_PyRuntime",
	[VERSION] = "Py_Version",	   [SINCE_3_8] = "Py_InitializeFromConfig",
	[SINCE_3_9] = "PyFrame_GetCode",   [SINCE_3_10] = "Py_NewRef",
};

struct binary {
	const struct elf_file *file;
	struct python_parts parts;
	uint32_t minor; /* 0 if unknown */
};

/* `hex` is a PY_VERSION_HEX. */
static void format_version(uint32_t hex, char *text, size_t size)
{
	static const char *const levels[FINAL_RELEASE + 1] = {[0xa] = "a", "b", "rc"};
	const char *level = levels[hex >> 4 & 0xf];

	/* With a precision of 0, a serial number of 0 prints as nothing. */
	(void)snprintf(text, size, "%u.%u.%u%s%.*u", hex >> 24, hex >> 16 & 0xff, hex >> 8 & 0xff,
		       level ?: "", level != NULL, hex & 0xf);
}

static void take_version(struct binary *binary, struct runtime_info *info)
{
	uint32_t hex = binary->parts.version;

	if (hex)
		format_version(hex, info->version, sizeof(info->version));
	if (hex >> 24 == 3 && ((hex >> 4) & 0xf) >= RELEASE_CANDIDATE)
		binary->minor = (hex >> 16) & 0xff;
}

/* Before 3.11 no constant has the version, but each one has added functions. */
static void find_version(struct binary *binary, const Elf64_Sym *symbols, struct runtime_info *info)
{
	if (interpreter_read_symbol(binary->file, &symbols[VERSION], 0, &binary->parts.version,
				    sizeof(binary->parts.version))) {
		take_version(binary, info);
		return;
	}
	for (int i = 0; i <= SINCE_3_10 - SINCE_3_8 && symbols[SINCE_3_8 + i].st_value; i++)
		binary->minor = 8 + i;
	if (binary->minor)
		(void)snprintf(info->version, sizeof(info->version), "3.%u", binary->minor);
	else
		(void)snprintf(info->version, sizeof(info->version), "before 3.8");
}

/* Gives zeros for a version that the table lacks. */
static struct python_layout layout_in_table(uint32_t minor)
{
	for (size_t i = 0; i < PYTHON_LAYOUTS; i++) {
		if (python_layout_at(i).minor == minor)
			return python_layout_at(i);
	}
	return (struct python_layout){0};
}

static bool find_layout(const struct binary *binary, struct python_info *python,
			struct python_heap_layout *heap)
{
	struct python_layout known = layout_in_table(binary->minor);

	if (python_has_description(binary->file, python->runtime)) {
		if (!python_read_description(binary->file, python, heap))
			return false;
		/* It lacks the key, which only saves a search. */
		python->layout.runtime_thread_key = known.runtime_thread_key;
		return true;
	}
	python->layout = known;
	/* A fork of CPython, or a build that traces references, has code objects of another size.
	 */
	return known.code_size &&
	       known.code_size == python_code_size(binary->file, python->code_type, &known);
}

static bool describe(const struct binary *binary, struct runtime_info *info)
{
	const struct python_parts *parts = &binary->parts;
	struct python_info python = {.runtime = parts->runtime,
				     .code_type = parts->code_type,
				     .uses_glibc = interpreter_uses_glibc(binary->file)};
	struct python_heap_layout heap = {0};
	bool may_be_inlined = parts->evals[0].st_size < PYTHON_MAX_TAIL_CALL_EVAL &&
			      python_has_description(binary->file, parts->runtime);

	if (!python.runtime || !(parts->eval_count || may_be_inlined) ||
	    !find_layout(binary, &python, &heap))
		return false;
	memcpy(info->data, &(struct python_full_info){python, heap},
	       sizeof(struct python_full_info));
	info->lists_threads = heap.interpreter_modules != 0;
	for (size_t i = 0; i < parts->eval_count; i++)
		interpreter_find_eval_parts(binary->file, &parts->evals[i], PYTHON_ROLE_EVAL, info);
	if (may_be_inlined)
		info->default_role = PYTHON_ROLE_MAY_EVAL;
	return true;
}

static bool recognize(const struct elf_file *file, struct runtime_info *info)
{
	struct binary binary = {.file = file};
	Elf64_Sym symbols[SYMBOLS];
	bool has_symbols = symbols_find(file, symbol_names, SYMBOLS, symbols) &&
			   (symbols[EVAL].st_value || symbols[OLD_EVAL].st_value);

	if (has_symbols && symbols[EVAL].st_value && symbols[RUNTIME].st_value) {
		binary.parts = (struct python_parts){.code_type = symbols[CODE_TYPE].st_value,
						     .runtime = symbols[RUNTIME].st_value,
						     .eval_count = 1,
						     .evals = {symbols[EVAL]}};
		find_version(&binary, symbols, info);
		info->supported = describe(&binary, info);
		return true;
	}
	if (python_find_hidden(file, &binary.parts)) {
		take_version(&binary, info);
		info->supported = describe(&binary, info);
		info->is_suspected = !info->supported && !has_symbols;
		return true;
	}
	if (has_symbols)
		find_version(&binary, symbols, info);
	return has_symbols;
}

static int name_code(struct interpreter_frame *frame, const struct object_names **out)
{
	const struct interpreter_code *code = &frame->code;
	struct python_info info;
	uint32_t line;

	memcpy(&info, frame->info->data, sizeof(info));
	line = python_line_of(code, frame->detail, info.layout.minor);
	if (interpreter_name(code, ".", line, out) < 0)
		return -ENOMEM;
	/* The rest of a long line table may still be on its way. */
	return !line && (!code->lines.is_known || code->lines.is_cut) ? INSPECTOR_MAY_IMPROVE : 0;
}

const struct runtime_reader python_reader = {.product = "Python",
					     .recognize = recognize,
					     .list_rows = greenlet_list_rows,
					     .inspector = &interpreter_inspector,
					     .name_code = name_code,
					     .list_threads = python_list_threads};
