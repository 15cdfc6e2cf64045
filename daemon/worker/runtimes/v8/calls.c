#include "daemon/worker/runtimes/v8/calls.h"

#include <sys/param.h>

#include "daemon/base/cursor.h"

/* Calls can share operations. These limit the bytes that are read for all of them together. */
#define MAX_BUDGET (4 * MIB)
#define BUDGET_PER_BYTE 128 /* of the tables */

#define MAX_CALLS_SIZE MIB
#define MAX_FUNCTION 4095
#define MAX_BYTECODE_OFFSET ((1 << 18) - 1)

/* An exit's second number is where its translation starts. TurboFan's third is its call's end. */
#define EXIT_TRANSLATION (V8_WORD + V8_SMALL_INTEGER_SHIFT / 8)
#define EXIT_RETURN (EXIT_TRANSLATION + V8_WORD)

/* The opcodes for the interpreter's frames start with the only one that has this many operands. */
#define FRAME_OPERANDS 5

/* Those for the frames of builtins follow. */
#define BUILTIN_OPCODES 2

struct operation {
	uint8_t opcode;
	uint64_t operands[3]; /* the first few */
};

/* A translation can say that its next operations are the same as in an earlier one, its basis. */
struct translation {
	const struct v8_info *info;
	struct cursor own, basis;
	uint64_t repeats;
	uint64_t budget;
	uint8_t first_frame, first_builtin; /* opcodes */
	bool maglev, has_builtin;
};

static int64_t signed_operand(uint64_t operand)
{
	return operand & 1 ? -(int64_t)(operand >> 1) : (int64_t)(operand >> 1);
}

static struct operation read_operation(struct translation *translation, struct cursor *cursor)
{
	const struct v8_info *info = translation->info;
	size_t left = cursor->left;
	struct operation operation = {.opcode =
					      cursor_u8(cursor) >> info->layout.plain_translations};
	size_t count =
		operation.opcode < info->opcode_count ? info->operand_counts[operation.opcode] : 0;

	for (size_t i = 0; i < count && !cursor->failed; i++) {
		uint64_t operand = cursor_uleb(cursor);

		if (i < ARRAY_SIZE(operation.operands))
			operation.operands[i] = operand;
	}
	translation->budget -= MIN(translation->budget, MAX(left - cursor->left, 1));
	return operation;
}

/* The last opcode repeats as many as its operand says, and one past it as many as it is past. */
static bool next_operation(struct translation *translation, struct operation *out)
{
	const struct v8_info *info = translation->info;
	struct operation in_basis = read_operation(translation, &translation->basis);

	if (!translation->repeats) {
		*out = read_operation(translation, &translation->own);
		if (info->layout.plain_translations)
			translation->repeats = 0;
		else if (out->opcode >= info->opcode_count)
			translation->repeats = out->opcode - info->opcode_count;
		else if (out->opcode == info->opcode_count - 1)
			translation->repeats = out->operands[0];
	}
	if (!translation->repeats)
		return translation->budget && !translation->own.failed;
	translation->repeats--;
	*out = in_basis;
	return translation->budget && !translation->basis.failed;
}

/*
 * The first operation has the distance back to the basis, unless translations are plain, then the
 * count of all frames, and that of JavaScript's, which is returned.
 */
static int64_t begin(struct translation *translation, struct bytes all, uint64_t start)
{
	bool plain = translation->info->layout.plain_translations;
	struct operation first;
	uint64_t distance;

	translation->own = cursor_from(all, start);
	first = read_operation(translation, &translation->own);
	distance = plain ? 0 : first.operands[0];
	translation->basis = cursor_from(all, distance ? start - distance : all.size);
	read_operation(translation, &translation->basis);
	translation->repeats = 0;
	translation->has_builtin = false;
	return signed_operand(first.operands[plain ? 1 : 2]);
}

/* A frame's operands start with its offset in the bytecode, and its function's literal. */
static bool list_frames(struct translation *translation, int64_t frames, uint32_t return_offset,
			struct buffer *out)
{
	struct operation operation;

	while (frames > 0 && out->size < MAX_CALLS_SIZE &&
	       next_operation(translation, &operation)) {
		bool is_builtin = operation.opcode >= translation->first_builtin;
		int64_t offset = is_builtin ? 0 : signed_operand(operation.operands[0]);
		struct v8_call call = {return_offset, MIN(operation.operands[1] >> 1, MAX_FUNCTION),
				       is_builtin,
				       (int32_t)MAX(-1, MIN(offset, MAX_BYTECODE_OFFSET))};

		if (operation.opcode < translation->first_frame ||
		    operation.opcode >= translation->first_builtin + BUILTIN_OPCODES)
			continue;
		/*
		 * Maglev gives a builtin its caller's literal. The first value has the function's.
		 */
		if (is_builtin && translation->maglev && next_operation(translation, &operation))
			call.function = MIN(operation.operands[0] >> 1, MAX_FUNCTION);
		if (call.bytecode_offset != offset || buffer_append(out, &call, sizeof(call)) < 0)
			return false;
		translation->has_builtin |= is_builtin;
		frames--;
	}
	return !frames;
}

static struct translation prepare(const struct v8_info *info, const struct bytes fields[V8_FIELDS],
				  bool maglev)
{
	size_t size =
		fields[V8_SAFEPOINTS].size + fields[V8_EXITS].size + fields[V8_TRANSLATIONS].size;
	uint64_t budget = MIN(size * BUDGET_PER_BYTE, MAX_BUDGET);
	uint8_t first = 0;

	while (first < info->opcode_count && info->operand_counts[first] < FRAME_OPERANDS)
		first++;
	return (struct translation){.info = info,
				    .budget = first < info->opcode_count ? budget : 0,
				    .maglev = maglev,
				    .first_frame = first,
				    .first_builtin = first + 2 - info->layout.plain_translations};
}

static void list_call(struct translation *translation, const struct bytes fields[V8_FIELDS],
		      uint32_t exit_index, uint32_t return_offset, bool is_always_kept,
		      struct buffer *out)
{
	struct cursor exit =
		cursor_from(fields[V8_EXITS], exit_index * V8_EXIT_SIZE + EXIT_TRANSLATION);
	uint64_t start = cursor_unsigned(&exit, sizeof(uint32_t));
	size_t before = out->size;

	if (exit.failed)
		return;
	if (!list_frames(translation, begin(translation, fields[V8_TRANSLATIONS], start),
			 return_offset, out) ||
	    (!is_always_kept && !translation->has_builtin))
		out->size = before;
}

void v8_list_calls(const struct v8_info *info, const struct bytes fields[V8_FIELDS],
		   enum v8_kind kind, bool maglev, struct buffer *out)
{
	uint64_t header = bytes_number(fields[V8_SAFEPOINTS], info->layout.safepoints_length, 8);
	struct v8_safepoints table = v8_safepoints_of(&info->layout, header, maglev);
	struct cursor entries = cursor_from(fields[V8_SAFEPOINTS], table.header_size);
	struct translation translation = prepare(info, fields, maglev);

	while (entries.left && table.entry_size && translation.budget) {
		struct cursor entry = cursor_over(cursor_take(&entries, table.entry_size));
		uint32_t return_offset = cursor_unsigned(&entry, table.pc_size);
		uint32_t index = cursor_unsigned(&entry, table.index_size);

		list_call(&translation, fields, index - 1, return_offset, kind == V8_UNMAPPED, out);
	}
	for (uint32_t i = 0;
	     table.is_packed && i < fields[V8_EXITS].size / V8_EXIT_SIZE && translation.budget;
	     i++) {
		uint32_t return_offset = bytes_number(
			fields[V8_EXITS], i * V8_EXIT_SIZE + EXIT_RETURN, sizeof(return_offset));

		if (return_offset <= INT32_MAX)
			list_call(&translation, fields, i, return_offset, kind == V8_UNMAPPED, out);
	}
}
