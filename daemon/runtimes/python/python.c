/* CPython in the daemon. */
#include "bpf/runtimes/python/layout.h"
#include "daemon/process/module.h"
#include "daemon/runtimes/interpreter/interpreter.h"
#include "daemon/runtimes/python/lines.h"

static int name_frame(const struct runtime_context *context __attribute__((unused)),
		      struct module *module, const struct runtime_frame *frame,
		      const struct object_names **out)
{
	uint32_t detail = frame_detail(frame->frame.flags);
	struct interpreter_code code;
	struct python_facts facts;

	if (!interpreter_code_of(module, frame, &code))
		return -ENOENT;
	memcpy(&facts, module->facts->data, sizeof(facts));
	return interpreter_name(&code, ".", python_line_of(&code, detail, facts.layout.minor), out);
}

const struct runtime python_runtime = {
	.name = "python",
	.kind = STACKD_FRAME_PYTHON,
	.take_note = interpreter_take_note,
	.name_frame = name_frame,
	.release = interpreter_release,
};
