#include "daemon/worker/runtimes/go/names.h"

#include <stdio.h>
#include <sys/param.h>

/* Deeper than this, an inline tree has a cycle. */
#define MAX_INLINE_DEPTH 1024

/*
 * The ids of special functions change with the version, but that of wrappers is always the last. A
 * file without the runtime has no other.
 */
void go_names_prepare(struct go_names *names)
{
	const struct pclntab *table = &names->binary.table;
	struct go_function function;

	names->wrapper_id = 1;
	for (uint32_t i = 0; i < table->function_count; i++)
		if (pclntab_function(table, i, &function))
			names->wrapper_id = MAX(names->wrapper_id, function.id);
}

/* Type arguments are the compiler's shapes, which Go leaves out as well. */
static const char *printable(const char *name, char *text)
{
	const char *open = name ? strchr(name, '[') : NULL;
	const char *close = open ? strrchr(open, ']') : NULL;

	if (!close)
		return name;
	snprintf(text, SYMBOLIZER_MAX_NAME, "%.*s[...%s", (int)(open - name), name, close);
	return text;
}

/*
 * When there is no more room, each overwrites the last slot, which so ends up with the outermost.
 */
static void add_symbol(struct go_names *names, const struct go_function *function, const char *name,
		       uint64_t address, bool lines, struct symbolizer_result *out)
{
	const struct pclntab *table = &names->binary.table;
	uint32_t index = MIN(out->count, lines ? SYMBOLIZER_MAX_INLINES - 1U : 0U);
	int32_t line = lines ? pclntab_value(table, function, function->lines, address) : 0;

	out->symbols[index] = (struct object_symbol){
		.function = printable(name, names->texts[index]),
		.file = lines ? pclntab_file(table, function, address) : NULL,
		.line = MAX(line, 0),
	};
	out->count = index + 1;
}

/* Adds the calls that were inlined at an address, and moves it to the outermost call. */
static bool add_inlined(struct go_names *names, const struct go_function *function,
			uint64_t *address, bool lines, struct symbolizer_result *out)
{
	const struct pclntab *table = &names->binary.table;

	for (int depth = 0; depth < MAX_INLINE_DEPTH; depth++) {
		int32_t index = pclntab_value(table, function, function->inlines, *address);
		struct go_inlined_call call;

		if (index < 0)
			return true;
		if (!go_read_call(&names->binary, function, index, &call))
			break;
		if (call.id < names->wrapper_id)
			add_symbol(names, function, pclntab_name(table, call.name), *address, lines,
				   out);
		*address = function->start + call.call_offset;
	}
	return false;
}

bool go_names_find(void *state, uint64_t address, bool lines, struct reader_name *out)
{
	struct go_names *names = state;
	struct symbolizer_result *result = &out->result;
	struct go_function function;
	bool wrapper;

	if (!pclntab_find(&names->binary.table, address, &function))
		return false;
	wrapper = function.id == names->wrapper_id;
	result->function_start = function.start;
	result->count = 0;
	/* A wrapper goes by the name of what was inlined into it. */
	if ((lines || wrapper) && !add_inlined(names, &function, &address, lines, result)) {
		result->count = 0;
		lines = false;
	}
	out->kind = STACKD_FRAME_GO;
	out->is_wrapper = wrapper && !result->count;
	if (!wrapper || out->is_wrapper)
		add_symbol(names, &function, function.name, address, lines, result);
	return true;
}
