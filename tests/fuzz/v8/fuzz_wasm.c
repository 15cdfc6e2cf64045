/*
 * The input is a symbol record of a place, and the process's memory from the address BASE. It is
 * named at some offsets.
 */
#include "daemon/base/cursor.h"
#include "daemon/base/utf8.h"
#include "daemon/worker/runtimes/v8/wasm.h"

#define BASE 0x10000
#define MAX_READS 4096

struct process {
	struct bytes contents;
	size_t reads;
};

static bool read_input(void *ctx, uint64_t address, void *out, size_t size)
{
	struct process *process = ctx;
	struct cursor input = cursor_from(process->contents, address - BASE);

	return process->reads++ < MAX_READS && cursor_read(&input, out, size);
}

static void check_text(const char *text)
{
	do {
		if (!*text || !utf8_char_length(text))
			abort();
		text += utf8_char_length(text);
	} while (*text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct v8_info info = {.layout = {.script_type = 200,
					  .wasm_instance_type = 201,
					  .wasm_module_type = 202,
					  .script_source = 8,
					  .script_name = 16}};
	struct process process = {{data, size}, 0};
	const struct memory memory = {read_input, &process};
	CLEANUP(v8_wasm_release) struct v8_wasm wasm = {0};
	uint64_t tag = bytes_number(process.contents, 0, sizeof(tag));

	v8_wasm_add(&wasm, &info, &memory, process.contents);
	for (uint32_t detail = 0; detail < 80; detail += 13) {
		const struct object_names *names;

		if (v8_wasm_name(&wasm, &info, &memory, tag, detail, &names) < 0)
			continue;
		if (!names->count)
			abort();
		for (size_t i = 0; i < names->count; i++) {
			check_text(names->symbols[i].function);
			check_text(names->symbols[i].file ?: "none");
		}
		object_names_unref(names);
	}
	return 0;
}
