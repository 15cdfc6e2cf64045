#include "daemon/worker/runtimes/v8/wasm_calls.h"

#include "daemon/base/cursor.h"

/* An inlining has the callee, in later versions a flag for a tail call, and the call's position. */
#define PLAIN_SIZE (sizeof(uint32_t) + sizeof(uint64_t))

struct inlining {
	uint32_t function;
	bool is_tail_call;
	int32_t caller; /* an inlining, or -1 */
};

static bool read_inlining(struct bytes table, int32_t index, struct inlining *out)
{
	bool has_flag =
		table.size % (PLAIN_SIZE + 1) == 0 && bytes_number(table, sizeof(uint32_t), 1) <= 1;
	struct cursor entry = cursor_from(table, (uint64_t)index * (PLAIN_SIZE + has_flag));

	out->function = cursor_unsigned(&entry, sizeof(out->function));
	out->is_tail_call = has_flag && cursor_u8(&entry);
	out->caller = v8_unpack_position(cursor_unsigned(&entry, sizeof(uint64_t))).inlining;
	return !entry.failed && out->caller < index;
}

/* A caller is listed before its callees. */
static int32_t common_caller(struct bytes table, int32_t one, int32_t other)
{
	struct inlining inlining;

	for (int i = 0; one != other; i++) {
		int32_t *later = one > other ? &one : &other;

		if (i == 2 * SYMBOLIZER_MAX_INLINES || !read_inlining(table, *later, &inlining))
			return -1;
		*later = inlining.caller;
	}
	return one;
}

bool v8_wasm_calls_at(const struct v8_info *info, const struct v8_wasm_tables *tables,
		      int64_t offset, bool interrupted, struct v8_wasm_calls *out)
{
	struct v8_position next;
	struct inlining inlining = {
		.caller = v8_positions_around(info, tables->positions, offset, &next).inlining};

	if (interrupted)
		inlining.caller = common_caller(tables->inlinings, inlining.caller, next.inlining);
	out->count = 0;
	while (inlining.caller >= 0) {
		bool has_left = inlining.is_tail_call;

		if (out->count == ARRAY_SIZE(out->functions) - 1 ||
		    !read_inlining(tables->inlinings, inlining.caller, &inlining))
			return false;
		if (!has_left)
			out->functions[out->count++] = inlining.function;
	}
	if (!inlining.is_tail_call)
		out->functions[out->count++] = tables->function;
	return true;
}
