/* See src/lj_debug.c in LuaJIT, and for the tables' formats fs_prep_var() in src/lj_parse.c. */
#include "daemon/worker/runtimes/luajit/names.h"

#include "bpf/runtimes/luajit/layout.h"
#include "daemon/base/cursor.h"
#include "daemon/base/utf8.h"

#define TEXT_SIZE (INTERPRETER_MAX_TEXT + 64)

/* Of source code that stands for a file: how much is shown whole, and how much of any other. */
#define MAX_WHOLE_SOURCE 48
#define MAX_CUT_SOURCE 45

/* The variables that the compiler adds have these numbers in place of a name. 0 ends the table. */
static const char *const hidden_variables[] = {
	NULL,	       "(for index)",	"(for limit)", "(for step)", "(for generator)",
	"(for state)", "(for control)",
};

/* Gives NULL for one that the table's end has cut. */
static const char *take_name(struct cursor *table)
{
	size_t left = table->left;
	struct bytes name = cursor_string(table);

	return name.size && name.size < left ? (const char *)name.data : NULL;
}

static const char *find_upvalue(struct bytes names, unsigned int index)
{
	struct cursor table = cursor_over(names);

	while (index--)
		cursor_string(&table);
	return take_name(&table);
}

/* The variables that are alive at an instruction have the slots from 0 up, in the table's order. */
static const char *find_local(struct bytes variables, unsigned int slot, uint64_t instruction)
{
	struct cursor table = cursor_over(variables);
	uint64_t start = 0;

	while (table.left) {
		struct cursor ahead = table;
		const char *name = cursor_u8(&ahead) < ARRAY_SIZE(hidden_variables)
					   ? hidden_variables[cursor_u8(&table)]
					   : take_name(&table);

		start += cursor_uleb(&table);
		if (!name || start > instruction)
			break;
		if (instruction - start < cursor_uleb(&table) && slot-- == 0)
			return name;
	}
	return NULL;
}

static const char *find_metamethod(unsigned int opcode)
{
	static const char *const arithmetic[] = {"__add", "__sub", "__mul", "__div", "__mod"};

	if (opcode <= LUAJIT_OP_ISNEP)
		return opcode < 2 ? "__lt" : opcode < 4 ? "__le" : "__eq";
	if (opcode >= LUAJIT_OP_ADDVN && opcode < LUAJIT_OP_POW)
		return arithmetic[(opcode - LUAJIT_OP_ADDVN) % ARRAY_SIZE(arithmetic)];
	if (opcode == LUAJIT_OP_GGET || (opcode >= LUAJIT_OP_TGETV && opcode <= LUAJIT_OP_TGETR))
		return "__index";
	if (opcode >= LUAJIT_OP_GSET && opcode <= LUAJIT_OP_TSETR)
		return "__newindex";
	switch (opcode) {
	case LUAJIT_OP_UNM:
		return "__unm";
	case LUAJIT_OP_LEN:
		return "__len";
	case LUAJIT_OP_POW:
		return "__pow";
	case LUAJIT_OP_CAT:
		return "__concat";
	default:
		return NULL;
	}
}

static const char *find_name(const struct interpreter_code *code)
{
	unsigned int number = LUAJIT_TRAITS_NUMBER(code->traits);

	switch (LUAJIT_TRAITS_NAMING(code->traits)) {
	case LUAJIT_NAMED:
		return code->name;
	case LUAJIT_METAMETHOD:
		return find_metamethod(number);
	case LUAJIT_UPVALUE:
		return find_upvalue(code->index.bytes, number);
	case LUAJIT_LOCAL:
		return find_local(code->index.bytes, number, (uint32_t)code->first_line);
	default:
		return NULL;
	}
}

/* A chunk's name is a path after `@`, any text after `=`, or else its source. */
static const char *find_file(const struct interpreter_code *code, char text[static TEXT_SIZE])
{
	const char *chunk = code->file;
	int length = 0;

	if (code->traits & LUAJIT_IN_C)
		return "[C]";
	if (!chunk || *chunk == '@' || *chunk == '=')
		return chunk ? chunk + 1 : NULL;
	while (length < MAX_WHOLE_SOURCE && (unsigned char)chunk[length] >= ' ')
		length++;
	if (code->traits & LUAJIT_BUILT_IN)
		(void)snprintf(text, TEXT_SIZE, "[builtin:%.*s]", length, chunk);
	else
		(void)snprintf(text, TEXT_SIZE, "[string \"%.*s%s\"]",
			       chunk[length] && length > MAX_CUT_SOURCE ? MAX_CUT_SOURCE : length,
			       chunk, chunk[length] ? "..." : "");
	return text;
}

int luajit_name_code(struct interpreter_frame *frame, const struct object_names **out)
{
	struct interpreter_code code = frame->code;
	char file[TEXT_SIZE], anonymous[2 * TEXT_SIZE],
		name[INTERPRETER_MAX_TEXT + sizeof(CUT_MARK)];
	enum luajit_naming naming = LUAJIT_TRAITS_NAMING(code.traits);

	code.scope = NULL;
	code.name = find_name(&frame->code);
	code.file = find_file(&frame->code, file);
	if (code.name && strlen(code.name) >= sizeof(name)) {
		(void)snprintf(name, sizeof(name), "%.*s" CUT_MARK, INTERPRETER_MAX_TEXT,
			       code.name);
		code.name = name;
	}
	if (!code.name && code.file && !(code.traits & LUAJIT_IN_C) &&
	    (naming == LUAJIT_UNNAMED || naming == LUAJIT_METAMETHOD)) {
		(void)snprintf(anonymous, sizeof(anonymous), "<%s:%d>", code.file, code.first_line);
		code.name = code.traits & LUAJIT_MAIN_CHUNK ? "main chunk" : anonymous;
	}
	return interpreter_name(&code, "", frame->detail, out);
}
