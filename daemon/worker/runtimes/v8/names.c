#include "daemon/worker/runtimes/v8/names.h"

#include <sys/param.h>

#include "daemon/base/cursor.h"
#include "daemon/worker/runtimes/v8/calls.h"
#include "daemon/worker/runtimes/v8/positions.h"
#include "daemon/worker/runtimes/v8/text.h"

/* As in V8's own traces. */
#define ANONYMOUS "<anonymous>"

static bool needs_compiling(const char *url)
{
	static const char *const endings[] = {".ts", ".mts", ".cts", ".tsx", ".jsx"};

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (!strcmp(strrchr(url, '.') ?: "", endings[i]))
			return true;
	return false;
}

static struct object_symbol symbol_at(const struct v8_store *store, uint64_t tag, int32_t character)
{
	struct object_symbol symbol = {0};
	struct v8_item function, script;
	const struct source_map *map;
	int64_t line;

	if (!v8_store_find(store, tag, &function) || function.kind != V8_FUNCTION)
		return symbol;
	symbol.function =
		function.anonymous ? ANONYMOUS : (const char *)function.fields[V8_NAME].data;
	if (!v8_store_find(store, function.parent, &script) || script.kind != V8_SCRIPT)
		return symbol;
	symbol.file = (const char *)script.fields[V8_NAME].data;
	line = character < 0 ? 0 : v8_line_of(script.fields[V8_SOURCE], character);
	if (line && line + script.start > 0)
		symbol.line = line + script.start;
	map = v8_originals_find(&store->originals, function.parent);
	if (map)
		source_map_apply(map, function.start, character, &symbol);
	else if (store->hides_maps && symbol.file && needs_compiling(symbol.file))
		symbol.line = 0;
	return symbol;
}

static uint64_t inlined_tag(const struct v8_item *code, int32_t index)
{
	const size_t size = sizeof(code->parent);

	return index < 0 ? code->parent
			 : bytes_number(code->fields[V8_INLINED], index * size, size);
}

/* The tag is a function's where its bytecode could not be had. */
static struct object_symbol symbol_in_bytecode(const struct v8_store *store, uint64_t tag,
					       int64_t offset)
{
	struct v8_item code;

	if (!v8_store_find(store, tag, &code) || code.kind != V8_BYTECODE)
		return symbol_at(store, tag, -1);
	return symbol_at(store, code.parent,
			 v8_position_at(&store->info, code.fields[V8_POSITIONS], offset).character);
}

static uint64_t builtin_tag(const struct v8_item *code, uint32_t literal)
{
	struct cursor builtins = cursor_over(code->fields[V8_BUILTINS]);
	struct v8_builtin builtin;

	while (cursor_read(&builtins, &builtin, sizeof(builtin))) {
		if (builtin.literal == literal)
			return builtin.tag;
	}
	return 0;
}

/* For unmapped code. Any literal past the inlined functions is its own, whose tag comes last. */
static struct object_symbol symbol_of_call(const struct v8_store *store, const struct v8_item *code,
					   struct v8_call call)
{
	size_t tags = code->fields[V8_INLINED].size / sizeof(code->parent);

	return symbol_in_bytecode(store, inlined_tag(code, (int32_t)MIN(call.function, tags - 1)),
				  call.bytecode_offset);
}

/*
 * Makes the symbols those of the call that returns to this offset, if it is listed. Unless the code
 * is unmapped that only adds builtins between them, and only if the other frames agree in number.
 */
static size_t name_call(const struct v8_store *store, const struct v8_item *code,
			uint32_t return_offset, struct object_symbol *symbols, size_t symbol_count)
{
	struct object_symbol all[V8_MAX_SYMBOLS];
	struct bytes calls = code->fields[V8_CALLS];
	bool unmapped = code->kind == V8_UNMAPPED;
	size_t count = 0, scripted = 0, listed = 0;
	struct v8_call call;

	for (size_t i = calls.size / sizeof(call); i--;) {
		memcpy(&call, calls.data + i * sizeof(call), sizeof(call));
		if (call.return_offset != return_offset)
			continue;
		if (listed++ == V8_MAX_SYMBOLS)
			return symbol_count;
		if (call.is_builtin) {
			all[count] = symbol_at(store, builtin_tag(code, call.function), -1);
			count += all[count].function != NULL;
		} else {
			all[count++] = unmapped ? symbol_of_call(store, code, call)
						: symbols[scripted % symbol_count];
			scripted++;
		}
	}
	if (!scripted || (!unmapped && scripted != symbol_count))
		return symbol_count;
	memcpy(symbols, all, count * sizeof(*all));
	return count;
}

size_t v8_name_frame(const struct v8_store *store, uint64_t tag, uint32_t detail,
		     struct object_symbol out[V8_MAX_SYMBOLS])
{
	const struct v8_info *info = &store->info;
	struct v8_position position = V8_NO_POSITION, call;
	int64_t offset = (int64_t)detail - 1;
	struct v8_item code;
	size_t count = 0;
	int32_t callee;

	if (!v8_store_find(store, tag, &code))
		return 0;
	if (code.kind != V8_BASELINE || v8_bytecode_at(info, code.fields[V8_PC_STEPS],
						       code.fields[V8_BYTECODES], offset, &offset))
		position = v8_position_at(info, code.fields[V8_POSITIONS], offset);
	for (; position.inlining >= 0; position = call) {
		/* The position is then in a function that is unknown. */
		if (count == V8_MAX_SYMBOLS - 1 ||
		    !v8_inlining(code.fields[V8_INLININGS], position.inlining, &call, &callee)) {
			position = V8_NO_POSITION;
			break;
		}
		out[count++] = symbol_at(store, inlined_tag(&code, callee), position.character);
	}
	out[count] =
		symbol_at(store, code.kind == V8_FUNCTION ? tag : code.parent, position.character);
	return name_call(store, &code, detail, out, count + 1);
}
