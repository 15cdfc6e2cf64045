#include "daemon/worker/runtimes/luajit/arch/x86_64/listing.h"

#define PADDING 2

static ZydisRegister widen(ZydisRegister reg)
{
	return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) ?: reg;
}

static void add_operand(struct luajit_instruction *out, const ZydisDecodedOperand *operand,
			ZydisRegister *place)
{
	static const ZydisRegister tracked[TRACKED] = {
		[RDX] = REG(RDX), [RBP] = REG(RBP), [RCX] = REG(RCX), [RBX] = REG(RBX)};

	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		for (int i = 0; i < TRACKED; i++) {
			if (widen(operand->reg.value) == tracked[i] &&
			    (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
				out->written |= 1 << i;
		}
		if (place)
			*place = widen(operand->reg.value);
	} else if (place && operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
		out->base = widen(operand->mem.base);
		out->index = operand->mem.index;
		out->displacement = operand->mem.disp.value;
	} else if (place && operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		out->immediate = operand->imm.value.s;
	}
}

/* Leaves an offset in `target`. */
static bool decode(struct bytes code, size_t offset, struct luajit_instruction *out)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisRegister *places[] = {&out->to, &out->from};
	ZydisDecodedInstruction decoded;
	ZydisInstructionCategory category;

	if (!x86_decode(code, offset, &decoded, operands))
		return false;
	category = decoded.meta.category;
	*out = (struct luajit_instruction){.offset = offset,
					   .length = decoded.length,
					   .mnemonic = decoded.mnemonic,
					   .target = NO_TARGET,
					   .is_jump = category == ZYDIS_CATEGORY_COND_BR ||
						      category == ZYDIS_CATEGORY_UNCOND_BR,
					   .ends_block = category == ZYDIS_CATEGORY_UNCOND_BR ||
							 category == ZYDIS_CATEGORY_RET ||
							 decoded.mnemonic == ZYDIS_MNEMONIC_INT3};
	for (size_t i = 0; i < decoded.operand_count; i++) {
		bool is_named = i < ARRAY_SIZE(places) && i < decoded.operand_count_visible;

		add_operand(out, &operands[i], is_named ? places[i] : NULL);
	}
	if (decoded.raw.imm[0].is_relative && offset + decoded.length + out->immediate < code.size)
		out->target = offset + decoded.length + out->immediate;
	return true;
}

static int compare_offset(const void *key, const void *item)
{
	return (int)(*(const uint32_t *)key - ((const struct luajit_instruction *)item)->offset);
}

static void find_targets(struct luajit_listing *listing)
{
	for (size_t i = 0; i < listing->count; i++) {
		struct luajit_instruction *it = &listing->items[i], *target;

		if (it->target == NO_TARGET)
			continue;
		target = bsearch(&it->target, listing->items, listing->count, sizeof(*it),
				 compare_offset);
		it->target = target ? target - listing->items : NO_TARGET;
		if (target)
			*(it->is_jump ? &target->is_jumped_to : &target->is_called) = true;
	}
}

int luajit_list(struct bytes code, struct luajit_listing *out)
{
	for (size_t offset = 0; offset < code.size; offset += out->items[out->count++].length) {
		int r = array_reserve(&out->items, &out->capacity, out->count + 1 + PADDING,
				      sizeof(*out->items));

		if (r < 0)
			return r;
		if (!decode(code, offset, &out->items[out->count]))
			return -ENOEXEC;
	}
	if (!out->count)
		return -ENOEXEC;
	memset(&out->items[out->count], 0, PADDING * sizeof(*out->items));
	find_targets(out);
	return 0;
}

void luajit_listing_release(struct luajit_listing *listing)
{
	free(listing->items);
}
