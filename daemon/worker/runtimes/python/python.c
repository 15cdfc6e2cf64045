/*
 * Recognises CPython by the symbols that it exports to extensions, and names its frames. The layout
 * comes from the binary's own _Py_DebugOffsets from 3.13 on, and before that from the table alone.
 */
#include "daemon/worker/runtimes/interpreter/binary.h"
#include "daemon/worker/runtimes/interpreter/interpreter.h"
#include "daemon/worker/runtimes/python/greenlet.h"
#include "daemon/worker/runtimes/python/layouts.h"
#include "daemon/worker/runtimes/python/lines.h"
#include "daemon/worker/elf/symbol_table.h"

#define DEBUG_OFFSETS_COOKIE "xdebugpy"
#define FIRST_WITH_DEBUG_OFFSETS 13
#define RELEASE_CANDIDATE 0xc /* before it, layouts still change */

/* tp_basicsize, from ob_type. */
#define BASIC_SIZE_OFFSET 24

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
	[VERSION] = "Py_Version",	   [SINCE_3_8] = "Py_BytesMain",
	[SINCE_3_9] = "PyFrame_GetCode",   [SINCE_3_10] = "Py_NewRef",
};

struct binary {
	const struct elf_file *file;
	Elf64_Sym symbols[SYMBOLS];
	uint32_t minor; /* 0 if unknown */
};

/* How _Py_DebugOffsets, which starts _PyRuntime, begins in every version. */
struct debug_header {
	char cookie[8];
	uint64_t version, free_threaded;
};

static bool read_from(const struct binary *binary, int symbol, uint64_t offset, void *out,
		      size_t size)
{
	return interpreter_read_symbol(binary->file, &binary->symbols[symbol], offset, out, size);
}

/* Before 3.11 no constant has the version, but each one has added functions. */
static void find_version(struct binary *binary, char *text, size_t size)
{
	uint32_t hex;

	if (read_from(binary, VERSION, 0, &hex, sizeof(hex))) {
		(void)snprintf(text, size, "%u.%u.%u", hex >> 24, (hex >> 16) & 0xff,
			       (hex >> 8) & 0xff);
		if (hex >> 24 == 3 && ((hex >> 4) & 0xf) >= RELEASE_CANDIDATE)
			binary->minor = (hex >> 16) & 0xff;
		return;
	}
	for (int i = 0; i <= SINCE_3_10 - SINCE_3_8 && binary->symbols[SINCE_3_8 + i].st_value; i++)
		binary->minor = 8 + i;
	if (binary->minor)
		(void)snprintf(text, size, "3.%u", binary->minor);
	else
		(void)snprintf(text, size, "before 3.8");
}

static bool apply_debug_offsets(const struct binary *binary, struct python_layout *layout)
{
	uint32_t members[sizeof(*layout) / sizeof(uint32_t)];

	memcpy(members, layout, sizeof(members));
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		uint64_t value;

		if (!(members[i] & IN_DEBUG_OFFSETS))
			continue;
		if (!read_from(binary, RUNTIME, members[i] & ~IN_DEBUG_OFFSETS, &value,
			       sizeof(value)) ||
		    value >= IN_DEBUG_OFFSETS)
			return false;
		members[i] = value;
	}
	memcpy(layout, members, sizeof(members));
	return true;
}

/* A fork of CPython, or a build that traces references, has code objects of another size. */
static bool layout_fits(const struct binary *binary, const struct python_layout *layout)
{
	uint64_t size;

	return read_from(binary, CODE_TYPE, layout->object_type + BASIC_SIZE_OFFSET, &size,
			 sizeof(size)) &&
	       size == layout->code_size && size <= PYTHON_STRUCT_SIZE;
}

static bool find_layout(const struct binary *binary, struct python_layout *out)
{
	struct debug_header debug = {0};

	if (binary->minor >= FIRST_WITH_DEBUG_OFFSETS &&
	    (!read_from(binary, RUNTIME, 0, &debug, sizeof(debug)) ||
	     memcmp(debug.cookie, DEBUG_OFFSETS_COOKIE, sizeof(debug.cookie)) != 0))
		return false;
	for (size_t i = 0; i < PYTHON_LAYOUTS; i++) {
		*out = python_layout_at(i);
		if (out->minor == binary->minor && out->free_threaded == debug.free_threaded)
			return apply_debug_offsets(binary, out) && layout_fits(binary, out);
	}
	return false;
}

static bool describe(const struct binary *binary, struct runtime_info *info)
{
	struct python_info python = {.runtime = binary->symbols[RUNTIME].st_value,
				     .code_type = binary->symbols[CODE_TYPE].st_value,
				     .uses_glibc = interpreter_uses_glibc(binary->file)};

	if (!python.runtime || !binary->symbols[EVAL].st_value ||
	    !find_layout(binary, &python.layout))
		return false;
	memcpy(info->data, &python, sizeof(python));
	return true;
}

static bool recognize(const struct elf_file *file, struct runtime_info *info)
{
	struct binary binary = {.file = file};
	const Elf64_Sym *eval;

	if (!symbols_find(file, symbol_names, SYMBOLS, binary.symbols))
		return false;
	eval = &binary.symbols[binary.symbols[EVAL].st_value ? EVAL : OLD_EVAL];
	if (!eval->st_value)
		return false;
	find_version(&binary, info->version, sizeof(info->version));
	info->supported = describe(&binary, info);
	interpreter_find_eval_parts(
		file, eval, info->supported ? PYTHON_ROLE_EVAL : RUNTIME_ROLE_UNSUPPORTED, info);
	return true;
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

const struct runtime_reader python_reader = {.recognize = recognize,
					     .list_rows = greenlet_list_rows,
					     .inspector = &interpreter_inspector,
					     .name_code = name_code};
