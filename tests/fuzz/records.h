/* The entry of a fuzzer for how an interpreter names its frames. */
#pragma once

#include "daemon/base/cursor.h"
#include "daemon/worker/runtimes/interpreter/interpreter.h"

/* The input is records, each after its 16-bit size. After each, a frame with its tag is named. */
static inline int fuzz_records(const struct runtime_reader *reader, const uint8_t *data,
			       size_t size)
{
	void *state = interpreter_inspector.open(&(struct inspected_process){.reader = reader});
	struct cursor input = cursor_over((struct bytes){data, size});

	while (input.left) {
		struct bytes record = cursor_take(&input, cursor_unsigned(&input, 2));
		struct cursor header = cursor_over(record);
		struct runtime_frame frame = {.ip = cursor_unsigned(&header, sizeof(uint64_t))};
		const struct object_names *names;

		interpreter_inspector.take_record(state, NULL, record);
		if (interpreter_inspector.name(state, NULL, &frame, &names) == 0)
			object_names_unref(names);
	}
	interpreter_inspector.close(state);
	return 0;
}
