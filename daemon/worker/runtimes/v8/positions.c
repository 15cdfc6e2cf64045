#include "daemon/worker/runtimes/v8/positions.h"

#include "daemon/base/cursor.h"

/* A position is a flag for C++ sources, then these two, each one more than its value. */
#define CHARACTER_BITS 30
#define INLINING_BITS 16

#define INLINING_SIZE 16

/* The first bytecodes widen the next: Wide, ExtraWide, and the same two with a breakpoint. */
#define PREFIXES 4

struct v8_position v8_unpack_position(uint64_t position)
{
	uint64_t character = position >> 1 & ((1U << CHARACTER_BITS) - 1);
	uint64_t inlining = position >> (1 + CHARACTER_BITS) & ((1U << INLINING_BITS) - 1);

	return (struct v8_position){position & 1 ? -1 : (int32_t)character - 1,
				    (int32_t)inlining - 1};
}

/* Each entry has the differences to the one before. Flags are in the low bits of the first. */
struct v8_position v8_positions_around(const struct v8_info *info, struct bytes table,
				       int64_t offset, struct v8_position *next)
{
	struct cursor entries = cursor_over(table);
	int64_t start = V8_ENTRY_OFFSET, last = INT64_MIN;
	uint64_t position = 0;

	*next = V8_NO_POSITION;
	while (entries.left) {
		uint64_t following;

		start += (uint32_t)cursor_uleb(&entries) >> (1 + info->more_flags);
		following = position + unzigzag(cursor_uleb(&entries));
		if (start > offset) {
			*next = v8_unpack_position(following);
			break;
		}
		position = following;
		last = start;
	}
	if (last == offset)
		*next = v8_unpack_position(position);
	return entries.failed ? V8_NO_POSITION : v8_unpack_position(position);
}

struct v8_position v8_position_at(const struct v8_info *info, struct bytes table, int64_t offset)
{
	struct v8_position next;

	return v8_positions_around(info, table, offset, &next);
}

static bool positions_fit(struct bytes table, unsigned flags, uint64_t code_size)
{
	struct cursor entries = cursor_over(table);
	uint64_t end = 0;

	while (entries.left) {
		end += (uint32_t)cursor_uleb(&entries) >> flags;
		cursor_uleb(&entries);
	}
	return !entries.failed && (int64_t)end + V8_ENTRY_OFFSET <= (int64_t)code_size;
}

/* A flag that is taken for a part of the offsets doubles them, which leads past the code's end. */
void v8_learn_from_positions(struct v8_info *info, struct bytes table, uint64_t code_size)
{
	for (unsigned more = info->more_flags; code_size && more <= V8_MAX_MORE_FLAGS; more++) {
		if (positions_fit(table, 1 + more, code_size)) {
			info->more_flags = more;
			return;
		}
	}
}

/* Returns false for one that is cut short or unknown. */
static bool skip_bytecode(const struct v8_info *info, struct cursor *bytecodes)
{
	uint8_t code = cursor_u8(bytecodes), extra = 0, sizes;

	if (code < PREFIXES) {
		extra = code % 2 ? 3 : 1;
		code = cursor_u8(bytecodes);
	}
	sizes = info->bytecode_sizes[code];
	cursor_take(bytecodes, (sizes & 15) + (sizes >> 4) * extra - 1);
	return sizes && !bytecodes->failed;
}

bool v8_bytecode_at(const struct v8_info *info, struct bytes steps, struct bytes bytecodes,
		    uint64_t pc_offset, int64_t *out)
{
	struct cursor sizes = cursor_over(steps), codes = cursor_over(bytecodes);
	uint64_t end = cursor_uleb(&sizes);
	int64_t offset = V8_ENTRY_OFFSET;

	while (end <= pc_offset && !sizes.failed) {
		offset = (int64_t)(bytecodes.size - codes.left);
		end += cursor_uleb(&sizes);
		if (!skip_bytecode(info, &codes))
			return false;
	}
	*out = offset;
	return !sizes.failed;
}

bool v8_inlining(struct bytes inlinings, uint32_t index, struct v8_position *call, int32_t *callee)
{
	struct cursor entry = cursor_from(inlinings, (uint64_t)index * INLINING_SIZE);

	*call = v8_unpack_position(cursor_unsigned(&entry, sizeof(uint64_t)));
	*callee = (int32_t)cursor_signed(&entry, sizeof(*callee));
	return !entry.failed;
}
