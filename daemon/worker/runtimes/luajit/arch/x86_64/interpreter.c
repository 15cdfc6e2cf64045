/* Takes the offsets that differ between builds from the interpreter, and checks those that don't.
 */
#include "daemon/worker/runtimes/luajit/interpreter.h"

#include "daemon/worker/runtimes/luajit/arch/x86_64/flow.h"

/* From the pc after a function's first instruction to the pointer to its constants. */
#define CONSTANTS_FROM_PC                                        \
	((int64_t)offsetof(struct luajit_prototype, constants) - \
	 (int64_t)(sizeof(struct luajit_prototype) + LUAJIT_INSTRUCTION))

#define VM_INTERPRETS (-1)

/* Offsets from the table of handlers, which is in r14. They are negative, so 0 means not found. */
struct findings {
	int64_t global, vm_state, trace_base, traces;
	bool has_coroutine, has_prototype, has_code_offsets;
};

static void examine(const struct luajit_instruction *it, struct findings *found)
{
	bool is_global = it->base == REG(R14) && !it->index;

	if (IS(it, ADD, R14, NONE))
		found->global = -it->immediate;
	if (is_global && IS(it, MOV, NONE, NONE) && (int32_t)it->immediate == VM_INTERPRETS)
		found->vm_state = it->displacement;
	if (is_global && IS(it, MOV, NONE, RDX))
		found->trace_base = it->displacement;
	if (is_global && IS(it, MOV, RCX, NONE) && it[1].base == REG(RCX) &&
	    IS_LOAD(it + 2, RAX, RAX, offsetof(struct luajit_trace, code)))
		found->traces = it->displacement;
	found->has_coroutine |= IS_STORE(it, RBP, offsetof(struct luajit_coroutine, c_frame), RSP);
	found->has_prototype |= IS_LOAD(it, R15, RBX, CONSTANTS_FROM_PC);
	/* An exit passes on an error since traces can throw, for which snapshots got those offsets.
	 */
	found->has_code_offsets |= IS(it, NEG, RSI, NONE) && it[1].mnemonic == ZYDIS_MNEMONIC_CALL;
}

static bool find_offsets(const struct luajit_listing *listing, struct luajit_info *info)
{
	struct findings found = {0};

	for (size_t i = 0; i < listing->count; i++)
		examine(&listing->items[i], &found);
	*info = (struct luajit_info){.dispatch = -found.global,
				     .vm_state = found.vm_state - found.global,
				     .trace_base = found.trace_base - found.global,
				     .traces = found.traces - found.global};
	return found.global && found.vm_state && found.trace_base && found.traces &&
	       found.has_coroutine && found.has_prototype && found.has_code_offsets;
}

static bool list_calls(const struct luajit_listing *listing, const struct luajit_facts *facts,
		       struct luajit_info *info)
{
	size_t count = 0;

	for (size_t i = 0; i < listing->count; i++) {
		const struct luajit_instruction *it = &listing->items[i];
		uint8_t place;

		if (it->mnemonic != ZYDIS_MNEMONIC_CALL)
			continue;
		place = luajit_place_in_call(listing, i, &facts[i]);
		if (place == LUAJIT_USUAL_PLACE)
			continue;
		if (count == LUAJIT_MAX_CALLS)
			return false;
		info->calls[count++] = (it->offset + it->length) << 8 | place;
	}
	return true;
}

/* A return address is looked up at the call's last byte, and an interrupted call at its first. */
static int add_rows(const struct luajit_listing *listing, const struct luajit_facts *facts,
		    uint64_t address, struct cfi_overlay *rows)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < listing->count; i++) {
		const struct luajit_instruction *it = &listing->items[i];
		uint64_t start = address + it->offset;
		struct unwind_rule rule = {.kind = RULE_SP,
					   .cfa_offset = facts[i].depth,
					   .fp_offset =
						   facts[i].has_saved_fp ? -16 : RULE_FP_UNCHANGED,
					   .arg = luajit_place_at(&facts[i])};

		r = cfi_overlay_add(rows, start, start + 1, rule);
		if (it->mnemonic == ZYDIS_MNEMONIC_CALL)
			rule.arg = luajit_place_in_call(listing, i, &facts[i]);
		if (r == 0)
			r = cfi_overlay_add(rows, start, start + it->length, rule);
	}
	return r;
}

int luajit_study_interpreter(struct bytes code, uint64_t address, struct luajit_info *info,
			     struct cfi_overlay *rows)
{
	CLEANUP(luajit_listing_release) struct luajit_listing listing = {0};
	CLEANUP(freep) struct luajit_facts *facts = NULL;
	int r = luajit_list(code, &listing);

	if (r < 0)
		return r;
	if (!find_offsets(&listing, info))
		return -ENOEXEC;
	facts = luajit_follow(&listing);
	if (!facts)
		return -ENOMEM;
	if (!list_calls(&listing, facts, info))
		return -ENOEXEC;
	return rows ? add_rows(&listing, facts, address, rows) : 0;
}

int luajit_mend_ffi_call(struct bytes code, uint64_t address, struct cfi_overlay *rows)
{
	CLEANUP(luajit_listing_release) struct luajit_listing listing = {0};
	struct unwind_rule rule = {.kind = RULE_SP, .cfa_offset = 8, .arg = RULE_ARG_FINAL};
	bool has_frame = false;
	int r = luajit_list(code, &listing);

	for (size_t i = 0; r == 0 && i < listing.count; i++) {
		const struct luajit_instruction *it = &listing.items[i];

		if (!has_frame)
			r = cfi_overlay_add(rows, address + it->offset,
					    address + it->offset + it->length, rule);
		if (IS(it, PUSH, RBP, NONE))
			rule.cfa_offset = 16;
		has_frame |= IS(it, MOV, RBP, RSP);
		if (it->mnemonic == ZYDIS_MNEMONIC_LEAVE) {
			has_frame = false;
			rule.cfa_offset = 8;
		}
	}
	return r == -ENOEXEC ? 0 : r;
}
