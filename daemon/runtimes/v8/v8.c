/*
 * V8 in the daemon. Frames are named from notes, so the collector may have moved their objects and
 * the process may be gone. Its memory is read only for sources that BPF could not send.
 */
#include <sys/param.h>

#include "daemon/runtimes/inspector.h"
#include "daemon/runtimes/v8/names.h"

/* They come from a worker, which a file may have taken over. */
static void take_facts(struct v8_facts *facts, const void *data)
{
	memcpy(facts, data, sizeof(*facts));
	facts->opcode_count = MIN(facts->opcode_count, ARRAY_SIZE(facts->operand_counts));
	facts->layout.plain_translations = facts->layout.plain_translations != 0;
}

static void *open_process(const struct inspected_process *process)
{
	struct v8_notes *notes = calloc(1, sizeof(*notes));

	if (notes)
		take_facts(&notes->facts, process->facts->data);
	return notes;
}

static void take_note(void *state, const struct memory *memory, struct bytes note)
{
	v8_notes_add(state, memory, note);
}

static bool has_forgotten(void *state)
{
	struct v8_notes *notes = state;
	bool forgot = notes->forgot;

	notes->forgot = false;
	return forgot;
}

static int name(void *state, const struct memory *memory __attribute__((unused)),
		const struct runtime_frame *frame, const struct object_names **out)
{
	const struct v8_notes *notes = state;
	struct object_symbol symbols[V8_MAX_SYMBOLS];
	struct object_names names = {.symbols = symbols};

	names.count =
		v8_name_frame(notes, frame->frame.ip, frame_detail(frame->frame.flags), symbols);
	if (!names.count || !symbols[names.count - 1].function)
		return -ENOENT;
	*out = object_names_copy(&names);
	return *out ? 0 : -ENOMEM;
}

static void close_process(void *state)
{
	v8_notes_release(state);
	free(state);
}

static const struct inspector inspector = {
	.open = open_process,
	.take_note = take_note,
	.has_forgotten = has_forgotten,
	.name = name,
	.close = close_process,
};

const struct runtime v8_runtime = {
	.name = "js",
	.kind = STACKD_FRAME_JS,
	.inspector = &inspector,
};
