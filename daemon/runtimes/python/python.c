/* CPython in the daemon. Frames are named from notes alone, so their process may be gone. */
#include "bpf/runtimes/python/layout.h"
#include "daemon/process/module.h"
#include "daemon/runtimes/python/notes.h"

static void take_note(const struct runtime_context *context __attribute__((unused)),
		      struct module *module, struct bytes note)
{
	if (!module->runtime_state)
		module->runtime_state = calloc(1, sizeof(struct python_notes));
	if (!module->runtime_state || python_notes_add(module->runtime_state, note))
		module_forget_notes(module);
}

static int name_frame(const struct runtime_context *context __attribute__((unused)),
		      struct module *module, const struct runtime_frame *frame,
		      const struct object_names **out)
{
	struct object_symbol symbol;
	struct python_facts facts;

	memcpy(&facts, module->facts->data, sizeof(facts));
	if (!module->runtime_state ||
	    !python_notes_find(module->runtime_state, frame->frame.ip,
			       frame_detail(frame->frame.flags), facts.layout.minor, &symbol))
		return -ENOENT;
	*out = object_names_new(0, &symbol);
	return *out ? 0 : -ENOMEM;
}

static void release(struct module *module)
{
	if (module->runtime_state)
		python_notes_release(module->runtime_state);
	free(module->runtime_state);
}

const struct runtime python_runtime = {
	.name = "python",
	.kind = STACKD_FRAME_PYTHON,
	.take_note = take_note,
	.name_frame = name_frame,
	.release = release,
};
