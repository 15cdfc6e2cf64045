/*
 * V8's inspector. Frames are named from symbol records, so the garbage collector may have moved
 * their objects and the process may be gone. Its memory is read only for sources that BPF could
 * not send and for WebAssembly, and files for those sources and for source maps.
 */
#include <sys/param.h>

#include "daemon/worker/runtimes/inspector.h"
#include "daemon/worker/runtimes/v8/names.h"
#include "daemon/worker/runtimes/v8/sources.h"
#include "daemon/worker/runtimes/v8/wasm.h"

struct v8_process {
	struct v8_store store;
	struct v8_wasm wasm;
	struct inspected_process inspected;
};

/* The info comes from another worker, which a hostile file may have compromised. */
static void take_info(struct v8_info *info, const void *data)
{
	memcpy(info, data, sizeof(*info));
	info->opcode_count = MIN(info->opcode_count, ARRAY_SIZE(info->operand_counts));
	info->layout.plain_translations = info->layout.plain_translations != 0;
	info->more_flags = 0;
}

static void *open_process(const struct inspected_process *inspected)
{
	struct v8_process *process = calloc(1, sizeof(*process));

	if (!process)
		return NULL;
	take_info(&process->store.info, inspected->info->data);
	process->store.hides_maps = starts_with(inspected->info->product, "Deno");
	process->inspected = *inspected;
	return process;
}

static void take_record(void *state, const struct memory *memory, struct bytes record)
{
	struct v8_process *process = state;

	if (!v8_wasm_add(&process->wasm, &process->store.info, memory, record))
		v8_store_add(&process->store, memory, record);
}

static bool has_dropped(void *state)
{
	struct v8_process *process = state;
	bool places = take_flag(&process->wasm.has_dropped);

	return take_flag(&process->store.has_dropped) || places;
}

static size_t size(const void *state)
{
	const struct v8_process *process = state;

	return v8_store_size(&process->store) + v8_wasm_size(&process->wasm);
}

/* Returns whether a script has gained lines or a map, which ends the symbols, or -EINPROGRESS. */
static int find_lines(struct v8_process *process, const struct object_names *names)
{
	int r = 0;

	for (size_t i = 0; i < names->count && !r; i++) {
		const struct object_symbol *symbol = &names->symbols[i];

		if (symbol->file && !symbol->line)
			r = v8_find_source(&process->store, &process->inspected, symbol->file);
		r = r ?: v8_find_source_map(&process->store, &process->inspected, symbol->file);
	}
	return r;
}

static int name(void *state, const struct memory *memory, const struct runtime_frame *frame,
		const struct object_names **out)
{
	struct v8_process *process = state;
	struct v8_store *store = &process->store;
	struct object_symbol symbols[V8_MAX_SYMBOLS];
	struct object_names names = {.symbols = symbols};
	int r;

	if (v8_wasm_name(&process->wasm, &store->info, memory, frame->ip,
			 frame_detail(frame->flags), out) == 0)
		return 0;
	do {
		names.count = v8_name_frame(store, frame->ip, frame_detail(frame->flags), symbols);
		r = find_lines(process, &names);
	} while (r > 0);
	if (r < 0)
		return r;
	if (!names.count || !symbols[names.count - 1].function)
		return -ENOENT;
	*out = object_names_copy(&names);
	return *out ? 0 : -ENOMEM;
}

static void close_process(void *state)
{
	struct v8_process *process = state;

	v8_store_release(&process->store);
	v8_wasm_release(&process->wasm);
	free(process);
}

const struct inspector v8_inspector = {
	.open = open_process,
	.take_record = take_record,
	.has_dropped = has_dropped,
	.name = name,
	.size = size,
	.close = close_process,
};
