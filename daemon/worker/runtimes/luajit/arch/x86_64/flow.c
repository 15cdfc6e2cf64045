#include "daemon/worker/runtimes/luajit/arch/x86_64/flow.h"

#include "bpf/runtimes/luajit/layout.h"

#define WORD 8
#define SAVED_BASE 0x20	  /* in a coroutine */
#define GLOBAL_STATE 0x10 /* the same */
#define BYTECODE 0x20	  /* in a closure */
#define SAVED_PC 0x18	  /* in a C frame */
#define COROUTINE 0x10	  /* the same */
#define LINK (-8)	  /* from a base */
#define CONTINUATION_PC (-0x18)
#define VARARGS 3

/* Facts only get fewer, so real code needs three rounds or so. */
#define MAX_ROUNDS 32

enum value {
	UNKNOWN,
	BASE,
	CALLEE,	   /* the base of a frame that is half built or gone, whose link is in rbx */
	CONTINUED, /* the same for a continuation's, whose caller's is in rdx */
	OUTER,	   /* a base that belongs to an earlier C frame */
	MINUS_OUTER,

	/* Only for rbx, where UNKNOWN may well be the pc. */
	NEXT_PC,
	OWN_LINK,
	FLIPPED_LINK,
	LINK_LESS_VARARGS,
	DISTANCE_TO_C,
	DISTANCE_TO_PCALL,
	DISTANCE_TO_CONTINUATION,
};

enum part {
	MAIN,
	HELPER,
	EXIT_HANDLER,
	CALLBACK_ENTRY,
};

static const struct luajit_facts dispatched = {
	.registers[RDX] = BASE, .has_saved_fp = true, .depth = LUAJIT_C_FRAME_SIZE};

static bool is_call(const struct luajit_instruction *it)
{
	return it->mnemonic == ZYDIS_MNEMONIC_CALL;
}

/* A build for CET begins each entry with a mark. */
static const struct luajit_instruction *skip_mark(const struct luajit_instruction *it)
{
	return it + (it->mnemonic == ZYDIS_MNEMONIC_ENDBR64);
}

/* The facts at code that nothing jumps to. Only subroutines follow the handler of traces' exits. */
static struct luajit_facts facts_at_entry(const struct luajit_instruction *it, bool is_past_exits)
{
	struct luajit_facts facts = dispatched;

	it = skip_mark(it);
	if (IS(it, PUSH, RBP, NONE))
		return (struct luajit_facts){.saved_base = OUTER, .depth = WORD};
	if (IS(it, PUSH, RBX, NONE))
		return (struct luajit_facts){.saved_base = OUTER,
					     .part = CALLBACK_ENTRY,
					     .has_saved_fp = true,
					     .depth = 2 * WORD};
	if (IS(it, PUSH, R13, NONE)) {
		facts.part = EXIT_HANDLER;
		facts.is_below_trace = true;
	} else if (IS(it, LEA, RCX, NONE) && is_at(it, REG(RSP), 2 * WORD)) {
		facts.registers[RBX] = NEXT_PC; /* a trace has ended */
		facts.is_below_trace = true;
	} else if (is_past_exits || IS(it + 1, MOV, RSP, RDI)) {
		/* An error is caught by a pcall, whose frame is saved, or else by C. */
		return (struct luajit_facts){.saved_base = IS(it, AND, RDI, NONE) ? BASE : OUTER,
					     .part = HELPER,
					     .depth = WORD};
	}
	return facts;
}

static void follow_stack(const struct luajit_instruction *it, struct luajit_facts *facts)
{
	if (it->mnemonic == ZYDIS_MNEMONIC_PUSH) {
		facts->has_saved_fp |= it->to == REG(RBP) && facts->depth == WORD;
		facts->depth += WORD;
	} else if (it->mnemonic == ZYDIS_MNEMONIC_POP) {
		facts->depth -= WORD;
		facts->has_saved_fp &= facts->depth > WORD;
	} else if (IS(it, SUB, RSP, NONE)) {
		facts->depth += (int16_t)it->immediate;
	} else if (IS(it, ADD, RSP, NONE)) {
		facts->depth -= (int16_t)it->immediate;
	} else if (it->mnemonic == ZYDIS_MNEMONIC_MOV && it->to == REG(RSP)) {
		facts->depth = LUAJIT_C_FRAME_SIZE;
		facts->has_saved_fp = true;
		facts->is_below_trace = false;
		facts->part = MAIN;
	}
	if (facts->is_below_trace)
		facts->depth = LUAJIT_C_FRAME_SIZE;
}

static void replace(struct luajit_facts *facts, enum value old, enum value new)
{
	for (int i = 0; i < TRACKED; i++) {
		if (facts->registers[i] == old)
			facts->registers[i] = new;
	}
}

/* Makes rdx the base of another frame. `old` is what copies of the former one become. */
static void change_frame(struct luajit_facts *facts, enum value old)
{
	replace(facts, BASE, old);
	replace(facts, OUTER, UNKNOWN);
	facts->registers[RDX] = BASE;
	facts->registers[RBX] = old == CALLEE ? facts->registers[RBX] : UNKNOWN;
	facts->saved_base = facts->saved_pc = UNKNOWN;
}

static enum value source_of(const struct luajit_instruction *it, const struct luajit_facts *facts)
{
	if (it->mnemonic != ZYDIS_MNEMONIC_MOV)
		return UNKNOWN;
	switch (it->from) {
	case REG(RDX):
		return facts->registers[RDX];
	case REG(RBP):
		return facts->registers[RBP];
	case REG(RBX):
		return facts->registers[RBX] == OUTER ? OUTER : UNKNOWN;
	default:
		return UNKNOWN;
	}
}

static bool moves_to_caller(const struct luajit_instruction *it)
{
	return IS(it, SUB, RDX, RBX) || IS(it, SUB, RDX, RBP) ||
	       (IS(it, LEA, RDX, NONE) && it->base == REG(RDX) && it->index &&
		it->displacement == -2 * WORD);
}

static void write_rdx(const struct luajit_instruction *it, struct luajit_facts *facts)
{
	uint8_t *registers = facts->registers;
	bool has_copy = facts->saved_base || registers[RBP] == BASE;

	if (IS_STORE(it + 1, RDX, LINK, RBX)) { /* a call */
		change_frame(facts, UNKNOWN);
		replace(facts, CALLEE, UNKNOWN);
		registers[RBX] = OWN_LINK;
	} else if (registers[RDX] == BASE && moves_to_caller(it)) {
		bool has_link = registers[RBX] == OWN_LINK || registers[RBX] >= DISTANCE_TO_C;

		change_frame(facts, has_link ? CALLEE : UNKNOWN);
		if (registers[RBX] == OWN_LINK || registers[RBP] != CALLEE)
			registers[RBX] = UNKNOWN;
	} else if (IS(it, MOV, RDX, NONE) && it->base && !it->index &&
		   it->displacement == SAVED_BASE) {
		registers[RDX] = facts->saved_base ?: BASE;
		if (facts->part == EXIT_HANDLER)
			*facts = (struct luajit_facts){.registers[RDX] = BASE,
						       .has_saved_fp = true,
						       .is_below_trace = true,
						       .depth = LUAJIT_C_FRAME_SIZE};
	} else if (registers[RDX] == BASE && !has_copy) {
		change_frame(facts, UNKNOWN); /* to the second frame of a function with varargs */
	} else {
		registers[RDX] = source_of(it, facts);
	}
}

/* A return that is not to a Lua function takes the link apart. */
static enum value follow_link(const struct luajit_instruction *it, enum value old)
{
	if (old == OWN_LINK && IS(it, XOR, RBX, NONE))
		return FLIPPED_LINK;
	if (old == OWN_LINK && IS(it, SUB, RBX, NONE) && it->immediate == VARARGS)
		return LINK_LESS_VARARGS;
	if (old == LINK_LESS_VARARGS && IS(it, ADD, RBX, NONE))
		return OWN_LINK;
	if (old == FLIPPED_LINK && IS(it, AND, RBX, NONE))
		return IS(it + 1, SUB, RBX, RDX)   ? DISTANCE_TO_C
		       : IS(it + 1, SUB, RDX, RBX) ? DISTANCE_TO_PCALL
						   : DISTANCE_TO_CONTINUATION;
	if (old == DISTANCE_TO_C && IS(it, SUB, RBX, RDX))
		return MINUS_OUTER;
	return old == MINUS_OUTER && IS(it, NEG, RBX, NONE) ? OUTER : UNKNOWN;
}

static void write_rbx(const struct luajit_instruction *it, struct luajit_facts *facts)
{
	uint8_t *registers = facts->registers;
	enum value value = follow_link(it, registers[RBX]);

	if (IS_LOAD(it, RBX, RDX, LINK)) {
		value = OWN_LINK;
		if (registers[RDX] == OUTER) /* a coroutine goes on */
			registers[RDX] = facts->saved_base = BASE;
	} else if (IS_LOAD(it, RBX, RSP, SAVED_PC)) {
		value = facts->saved_pc;
	} else if (IS_LOAD(it, RBX, RBP, BYTECODE) ||
		   (IS(it, LEA, RBX, NONE) && it->base == REG(RBX) && it->index)) {
		value = NEXT_PC;
		facts->saved_pc = UNKNOWN;
	} else if (value == MINUS_OUTER) {
		replace(facts, BASE, UNKNOWN);
		facts->saved_base = UNKNOWN;
	}
	replace(facts, CALLEE, IS_LOAD(it, RBX, RBP, CONTINUATION_PC) ? CONTINUED : UNKNOWN);
	registers[RBX] = value;
	facts->has_saved_rbx = false;
}

static void follow_store(const struct luajit_instruction *it, struct luajit_facts *facts)
{
	if (it->mnemonic != ZYDIS_MNEMONIC_MOV || it->to || it->index)
		return;
	if (is_at(it, REG(RSP), SAVED_PC)) {
		facts->has_saved_rbx = it->from == REG(RBX);
		facts->saved_pc = facts->has_saved_rbx ? facts->registers[RBX] : UNKNOWN;
	} else if (it->base != REG(RSP) && it->displacement == SAVED_BASE && source_of(it, facts)) {
		facts->saved_base =
			facts->registers[RBP] == CONTINUED ? OUTER : source_of(it, facts);
	}
}

/* The interpreter's own subroutines leave its registers alone. Its entries are as C functions. */
static bool calls_subroutine(const struct luajit_listing *listing,
			     const struct luajit_instruction *it)
{
	return it->target != NO_TARGET &&
	       !IS(skip_mark(&listing->items[it->target]), PUSH, RBP, NONE);
}

static void clobber(struct luajit_facts *facts)
{
	facts->registers[RDX] = facts->registers[RCX] = UNKNOWN;
}

static struct luajit_facts facts_after(const struct luajit_listing *listing,
				       const struct luajit_instruction *it,
				       struct luajit_facts facts)
{
	follow_stack(it, &facts);
	follow_store(it, &facts);
	if (is_call(it) && !calls_subroutine(listing, it)) {
		clobber(&facts);
		replace(&facts, CONTINUED, UNKNOWN);
		if (facts.part == CALLBACK_ENTRY) {
			facts.part = MAIN;
			facts.saved_base = BASE;
		}
	}
	if (it->written & 1 << RBX)
		write_rbx(it, &facts);
	if (it->written & 1 << RDX)
		write_rdx(it, &facts);
	if (it->written & 1 << RBP)
		facts.registers[RBP] = IS(it, MOV, RBP, RCX) && facts.registers[RCX] == CALLEE
					       ? CALLEE
					       : source_of(it, &facts);
	if (IS(it, LEA, RCX, NONE) && it->base == REG(RDX) && it->index == REG(RCX) &&
	    it->displacement == 2 * WORD)
		facts.registers[RCX] = CALLEE;
	else if (it->written & 1 << RCX)
		facts.registers[RCX] = source_of(it, &facts);
	return facts;
}

/* Whether the code from here on makes rcx the base and rbx its link, without changing either. */
static bool leads_to_call(const struct luajit_instruction *it)
{
	for (; it->length && !it->ends_block && !is_call(it); it++) {
		if (IS(it, MOV, RDX, RCX) && IS_STORE(it + 1, RDX, LINK, RBX))
			return true;
		if (it->written & (1 << RCX | 1 << RBX))
			break;
	}
	return false;
}

/* Adds what the instruction itself shows, whichever way leads to it. */
static void add_own_facts(const struct luajit_instruction *it, struct luajit_facts *facts)
{
	if (leads_to_call(it)) {
		facts->registers[RCX] = CALLEE;
		facts->registers[RBX] = UNKNOWN;
	} else if (IS_LOAD(it, RAX, RBX, 0) || IS_LOAD(it, RCX, RBX, 0)) {
		facts->registers[RBX] = facts->registers[RDX] == BASE ? NEXT_PC : UNKNOWN;
	} else if (IS(it, ADD, RSP, NONE) ||
		   (IS_LOAD(it, RBP, RSP, COROUTINE) && IS_LOAD(it + 1, RBP, RBP, GLOBAL_STATE))) {
		/* It leaves the VM: by a return, or else by a yield or an error. */
		memset(facts->registers, UNKNOWN, sizeof(facts->registers));
		facts->saved_base = OUTER;
	}
}

/* Keeps what holds on both ways. Returns whether that is less than before. */
static bool merge(const struct luajit_instruction *it, struct luajit_facts *into,
		  struct luajit_facts facts)
{
	struct luajit_facts before = *into;

	add_own_facts(it, &facts);
	facts.is_reached = true;
	if (!into->is_reached) {
		*into = facts;
		return true;
	}
	for (int i = 0; i < TRACKED; i++)
		into->registers[i] *= into->registers[i] == facts.registers[i];
	into->saved_base *= into->saved_base == facts.saved_base;
	into->saved_pc *= into->saved_pc == facts.saved_pc;
	into->has_saved_rbx &= facts.has_saved_rbx;
	return memcmp(&before, into, offsetof(struct luajit_facts, has_saved_fp)) != 0;
}

static bool follow_instruction(const struct luajit_listing *listing, struct luajit_facts *facts,
			       size_t index)
{
	const struct luajit_instruction *it = &listing->items[index];
	struct luajit_facts after = facts_after(listing, it, facts[index]);
	bool has_changed = false;

	/* Some calls never return, and a subroutine follows them. */
	if (!it->ends_block && it[1].length && !it[1].is_called)
		has_changed = merge(it + 1, &facts[index + 1], after);
	if (it->target == NO_TARGET)
		return has_changed;
	/* One subroutine pops its return address, and goes on in the C frame. */
	if (is_call(it)) {
		if (skip_mark(&listing->items[it->target])->mnemonic != ZYDIS_MNEMONIC_POP)
			return has_changed;
		after.depth += WORD;
	}
	return merge(&listing->items[it->target], &facts[it->target], after) || has_changed;
}

struct luajit_facts *luajit_follow(const struct luajit_listing *listing)
{
	struct luajit_facts *facts = calloc(listing->count, sizeof(*facts));
	bool is_past_exits = false, has_changed = true;

	for (size_t i = 0; facts && i < listing->count; i++) {
		const struct luajit_instruction *it = &listing->items[i];
		struct luajit_facts entry;

		if (it->is_called ? skip_mark(it)->mnemonic == ZYDIS_MNEMONIC_POP
				  : it->is_jumped_to || (i && !it[-1].ends_block))
			continue;
		entry = facts_at_entry(it, is_past_exits);
		is_past_exits |= entry.part == EXIT_HANDLER;
		merge(it, &facts[i], entry);
	}
	for (int round = 0; facts && has_changed && round < MAX_ROUNDS; round++) {
		has_changed = false;
		for (size_t i = 0; i < listing->count; i++) {
			if (facts[i].is_reached)
				has_changed |= follow_instruction(listing, facts, i);
			else if (round) /* a loop that only the dispatch leads into */
				has_changed |= merge(&listing->items[i], &facts[i], dispatched) &&
					       follow_instruction(listing, facts, i);
		}
	}
	return facts;
}

/* The first register that has a value, or 0. */
static enum luajit_base holder_of_value(const struct luajit_facts *facts, enum value value)
{
	static const enum luajit_base names[TRACKED] = {[RDX] = LUAJIT_BASE_RDX,
							[RBP] = LUAJIT_BASE_RBP,
							[RCX] = LUAJIT_BASE_RCX,
							[RBX] = LUAJIT_BASE_RBX};

	/* A call may move the stack, and then only the saved base follows it. */
	for (int i = 0; i < TRACKED; i++) {
		if (facts->registers[i] == value && (i == RDX || facts->saved_base != value))
			return names[i];
	}
	return facts->saved_base == value ? LUAJIT_BASE_SAVED : 0;
}

static enum luajit_phase phase_of(const struct luajit_facts *facts)
{
	switch (facts->registers[RBX]) {
	case NEXT_PC:
		return LUAJIT_RUNS_NEXT;
	case OWN_LINK:
		return LUAJIT_LINK_RBX;
	case FLIPPED_LINK:
		return LUAJIT_LINK_RBX_FLIPPED;
	case DISTANCE_TO_C:
		return LUAJIT_LINK_TO_C;
	case DISTANCE_TO_PCALL:
		return LUAJIT_LINK_TO_PCALL;
	case DISTANCE_TO_CONTINUATION:
		return LUAJIT_LINK_TO_CONTINUATION;
	default:
		return facts->saved_pc == OWN_LINK ? LUAJIT_LINK_SAVED : LUAJIT_RUNS;
	}
}

static uint8_t find_place(const struct luajit_facts *facts)
{
	enum luajit_phase phase = phase_of(facts);

	if (facts->part == HELPER)
		return LUAJIT_PLACE(LUAJIT_BASE_LOST, LUAJIT_IS_HELPER);
	if (facts->part == EXIT_HANDLER)
		return LUAJIT_PLACE(LUAJIT_BASE_SAVED, LUAJIT_LEAVES_TRACE);
	if (holder_of_value(facts, CONTINUED))
		return LUAJIT_PLACE(holder_of_value(facts, CONTINUED), LUAJIT_LINK_CONTINUED);
	if (holder_of_value(facts, CALLEE))
		return LUAJIT_PLACE(holder_of_value(facts, CALLEE),
				    phase >= LUAJIT_LINK_TO_C ? phase : LUAJIT_LINK_RBX);
	if (holder_of_value(facts, BASE))
		return LUAJIT_PLACE(holder_of_value(facts, BASE), phase);
	if (facts->saved_base == OUTER)
		return LUAJIT_PLACE(LUAJIT_BASE_SAVED, LUAJIT_IS_OUTER);
	if (holder_of_value(facts, OUTER))
		return LUAJIT_PLACE(holder_of_value(facts, OUTER), LUAJIT_IS_OUTER);
	if (facts->registers[RBX] == MINUS_OUTER)
		return LUAJIT_PLACE(LUAJIT_BASE_MINUS_RBX, LUAJIT_IS_OUTER);
	return LUAJIT_PLACE(LUAJIT_BASE_LOST, LUAJIT_RUNS);
}

uint8_t luajit_place_at(const struct luajit_facts *facts)
{
	return find_place(facts) | (facts->is_below_trace ? LUAJIT_BELOW_TRACE : 0);
}

uint8_t luajit_place_in_call(const struct luajit_listing *listing, size_t index,
			     const struct luajit_facts *facts)
{
	struct luajit_facts during = *facts;
	enum luajit_base base;
	uint8_t place;

	if (facts->part == CALLBACK_ENTRY)
		return LUAJIT_PLACE(LUAJIT_BASE_SAVED, LUAJIT_TAKES_CALLBACK);
	if (!calls_subroutine(listing, &listing->items[index]))
		clobber(&during);
	/* A function that calls out has not begun to return, though it may have loaded its link. */
	during.registers[RBX] = during.saved_pc = UNKNOWN;
	place = luajit_place_at(&during);
	base = LUAJIT_PLACE_BASE(place);
	if (LUAJIT_PLACE_PHASE(place) == LUAJIT_LINK_RBX && during.has_saved_rbx)
		return LUAJIT_PLACE(base, LUAJIT_LINK_SAVED);
	/* A trace's exit that throws has had C code save the base. */
	if (LUAJIT_PLACE_PHASE(place) == LUAJIT_RUNS &&
	    (base == LUAJIT_BASE_SAVED || base == LUAJIT_BASE_LOST))
		return LUAJIT_USUAL_PLACE;
	return place;
}
