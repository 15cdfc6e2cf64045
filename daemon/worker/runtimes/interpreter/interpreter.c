#include "daemon/worker/runtimes/interpreter/interpreter.h"

struct interpreter_state {
	struct inspected_process process;
	struct interpreter_store store;
	bool has_dropped;
};

static void *open_process(const struct inspected_process *process)
{
	struct interpreter_state *state = calloc(1, sizeof(*state));

	if (state)
		state->process = *process;
	return state;
}

static void take_record(void *state, const struct memory *memory __attribute__((unused)),
			struct bytes record)
{
	struct interpreter_state *interpreter = state;

	interpreter->has_dropped |= interpreter_store_add(&interpreter->store, record);
}

static bool has_dropped(void *state)
{
	return take_flag(&((struct interpreter_state *)state)->has_dropped);
}

static size_t size(const void *state)
{
	return generations_size(&((const struct interpreter_state *)state)->store.codes);
}

static void close_process(void *state)
{
	interpreter_store_release(&((struct interpreter_state *)state)->store);
	free(state);
}

static int name(void *state, const struct memory *memory __attribute__((unused)),
		const struct runtime_frame *frame, const struct object_names **out)
{
	const struct interpreter_state *interpreter = state;
	struct interpreter_frame found = {.info = interpreter->process.info,
					  .detail = frame_detail(frame->flags)};

	if (!interpreter_store_find(&interpreter->store, frame->ip, &found.code))
		return -ENOENT;
	return interpreter->process.reader->name_code(&found, out);
}

static int list_threads(void *state __attribute__((unused)), const struct memory *memory,
			const struct inspected_process *process, struct roster *roster)
{
	const struct runtime_reader *reader = process->reader;

	return reader->list_threads ? reader->list_threads(memory, process, roster) : -EOPNOTSUPP;
}

int interpreter_name(const struct interpreter_code *code, const char *separator, uint32_t line,
		     const struct object_names **out)
{
	struct object_symbol symbol = {code->name, code->file, line};
	char *qualified = NULL;

	if (code->scope && code->name) {
		if (asprintf(&qualified, "%s%s%s", code->scope, separator, code->name) < 0)
			return -ENOMEM;
		symbol.function = qualified;
	}
	*out = object_names_new(0, &symbol);
	free(qualified);
	return *out ? 0 : -ENOMEM;
}

const struct inspector interpreter_inspector = {
	.open = open_process,
	.take_record = take_record,
	.has_dropped = has_dropped,
	.name = name,
	.list_threads = list_threads,
	.size = size,
	.close = close_process,
};
