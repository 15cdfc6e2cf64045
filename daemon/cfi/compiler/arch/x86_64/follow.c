/* One pass from the function's entry, which is enough because only forward branches are allowed. */
#include "daemon/cfi/compiler/arch/x86_64/follow.h"

#include <sys/param.h>

#include "daemon/cfi/compiler/arch/x86_64/instructions.h"

#define MAX_SIZE 128
#define WORD 8

/* The frame as an instruction finds it. The offsets are those of struct unwind_rule. */
struct frame {
	int16_t cfa_offset; /* 0 if no path reaches the instruction */
	int16_t fp_offset;
};

struct function {
	struct frame at[MAX_SIZE];
	uint8_t sizes[MAX_SIZE]; /* of the instruction that starts there */
	size_t last;		 /* the furthest offset that a path reaches */
};

static bool reach(struct function *function, size_t offset, struct frame frame)
{
	struct frame *known;

	if (offset >= MAX_SIZE)
		return false;
	known = &function->at[offset];
	if (!known->cfa_offset)
		*known = frame;
	function->last = MAX(function->last, offset);
	return known->cfa_offset == frame.cfa_offset && known->fp_offset == frame.fp_offset;
}

static bool apply_effect(struct frame *frame, enum effect effect)
{
	bool fp_saved = frame->fp_offset != RULE_FP_UNCHANGED;
	bool fp_on_top = frame->fp_offset == -frame->cfa_offset;

	switch (effect) {
	case EFFECT_NONE:
	case EFFECT_CALL:
	case EFFECT_BRANCH:
		return true;
	case EFFECT_PUSH:
		frame->cfa_offset += WORD;
		return true;
	case EFFECT_POP:
		frame->cfa_offset -= WORD;
		return !fp_on_top && frame->cfa_offset >= WORD;
	case EFFECT_PUSH_FP:
		frame->cfa_offset += WORD;
		frame->fp_offset = (int16_t)-frame->cfa_offset;
		return !fp_saved;
	case EFFECT_POP_FP:
		frame->cfa_offset -= WORD;
		frame->fp_offset = RULE_FP_UNCHANGED;
		return fp_on_top;
	case EFFECT_SET_FP:
		return fp_saved;
	case EFFECT_LEAVE:
		return frame->cfa_offset == WORD;
	default:
		return false;
	}
}

static bool follow_instruction(struct function *function, struct bytes code, size_t offset)
{
	struct cursor cursor = cursor_from(code, offset);
	struct frame frame = function->at[offset];
	enum effect effect = take_instruction(&cursor);
	size_t next = code.size - cursor.left;

	if (!apply_effect(&frame, effect))
		return false;
	function->sizes[offset] = (uint8_t)(next - offset);
	if (effect == EFFECT_BRANCH) {
		uint8_t distance = code.data[next - 1];

		if (distance > INT8_MAX || !reach(function, next + distance, frame))
			return false;
	}
	return effect == EFFECT_LEAVE || reach(function, next, frame);
}

size_t follow_function(const struct bare_code *code, size_t offset)
{
	struct cursor start = cursor_from(code->bytes, offset);
	struct function function = {.at[0].cfa_offset = WORD};
	uint64_t address = code->address + offset;
	struct bytes bytes = cursor_rest(&start);

	for (size_t i = 0; i <= function.last; i++)
		if (function.at[i].cfa_offset && !follow_instruction(&function, bytes, i))
			return 0;
	for (size_t i = 0; i <= function.last; i++) {
		const struct unwind_rule rule = {
			.kind = RULE_SP,
			.cfa_offset = function.at[i].cfa_offset,
			.fp_offset = function.at[i].fp_offset,
		};

		if (function.sizes[i])
			code->found(code->ctx, address + i, address + i + function.sizes[i], rule);
	}
	return function.last + function.sizes[function.last];
}

void arch_scan_function(const struct bare_code *code)
{
	follow_function(code, 0);
}
