/*
 * A thread's greenlets all run on its own stack, each below the point at which it was started. A
 * switch copies parts of that stack to the heap and back. So the CFI is wrong in two places:
 *
 * - It leads from a greenlet's first function into what the creator has left on the stack.
 * - From the moment that slp_switch() moves sp, the stack is half restored. Until its caller
 *   returns, Python's frames are then still those of the greenlet that was left.
 *
 * Distributions strip the module, so both are found in its code. See TUserGreenlet.cpp,
 * TGreenlet.cpp and platform/ in greenlet's src/greenlet, or before version 2 greenlet.c.
 */
#include "daemon/worker/runtimes/python/greenlet.h"

#include <sys/param.h>

#include "daemon/worker/cfi/instruction.h"
#include "daemon/worker/elf/fde_starts.h"
#include "daemon/worker/elf/symbol_table.h"
#include "daemon/worker/symbols/plt.h"

/* Real modules have under 150 kB of code, with one place of each kind or a few inlined copies. */
#define MAX_TEXT MIB
#define MAX_PLACES 8

/* Both count from the start of the code, as do all positions here. */
struct function {
	size_t start, end;
};

struct module {
	const struct elf_file *file;
	uint64_t address;
	size_t size;
	uint8_t *code;
	uint8_t *kinds;	  /* for each byte, the enum rule_kind that replaces the CFI, or 0 */
	uint8_t *reached; /* for each byte, whether follow() has */
	uint32_t *pending;
};

static void module_release(struct module *module)
{
	free(module->code);
	free(module->kinds);
	free(module->reached);
	free(module->pending);
}

static int module_read(struct module *module)
{
	GElf_Shdr text;

	if (!elf_file_section_of_name(module->file, ".text", &text) || !text.sh_size ||
	    text.sh_size > MAX_TEXT)
		return -ENOEXEC;
	module->address = text.sh_addr;
	module->code = malloc(text.sh_size);
	module->kinds = calloc(text.sh_size, 1);
	module->reached = malloc(text.sh_size);
	module->pending = calloc(text.sh_size, sizeof(*module->pending));
	if (!module->code || !module->kinds || !module->reached || !module->pending)
		return -ENOMEM;
	module->size = elf_file_read_at(module->file, text.sh_addr, module->code, text.sh_size);
	return 0;
}

static struct instruction decode(const struct module *module, size_t at)
{
	struct instruction instruction;

	instruction_decode((struct bytes){module->code + at, module->size - at},
			   module->address + at, &instruction);
	instruction.size = MIN(instruction.size, module->size - at);
	return instruction;
}

/* Empty if no FDE covers the position. */
static struct function function_at(const struct module *module, size_t at)
{
	uint64_t start, size;

	if (!fde_range_at(module->file, module->address + at, &start, &size))
		return (struct function){0};
	start -= module->address;
	if (start > at || size > module->size - start)
		return (struct function){0};
	return (struct function){start, start + size};
}

/* Whether it calls the function that the dynamic linker puts into a slot. */
static bool calls_import(const struct module *module, const struct instruction *instruction,
			 uint64_t slot)
{
	if (!slot || !flow_is_call(instruction->flow))
		return false;
	if (instruction->flow == FLOW_COMPUTED_CALL)
		return instruction->target == slot;
	return instruction->target - module->address >= module->size &&
	       plt_slot_behind(module->file, instruction->target) == slot;
}

/*
 * Sets `reached` for the code of a function that can run after `from`, up to calls through the slot
 * `last_call`. Returns whether that includes a return.
 */
static bool follow(struct module *module, struct function function, size_t from, uint64_t last_call)
{
	bool returns = false;
	size_t count = 0;

	memset(module->reached, 0, module->size);
	module->pending[count++] = from;
	while (count) {
		size_t at = module->pending[--count];

		while (at < function.end && !module->reached[at]) {
			struct instruction instruction = decode(module, at);
			uint64_t target = instruction.target - module->address;

			memset(module->reached + at, true, instruction.size);
			at += instruction.size;
			returns |= instruction.flow == FLOW_RETURN;
			if (flow_jumps(instruction.flow) && target >= function.start &&
			    target < function.end)
				module->pending[count++] = target;
			if (instruction.flow >= FLOW_JUMP ||
			    calls_import(module, &instruction, last_call))
				break;
		}
	}
	return returns;
}

static void mark_reached(struct module *module, enum rule_kind kind)
{
	for (size_t at = 0; at < module->size; at++) {
		if (module->reached[at])
			module->kinds[at] = kind;
	}
}

static bool adds_register_to(const struct instruction *instruction, uint8_t reg)
{
	const struct operation *operation = instruction->operations;

	return instruction->operation_count == 1 && operation->kind == OPERATION_ADD &&
	       operation->reg == reg && operation->base == reg && operation->offset == 1;
}

/* slp_switch() adds the distance between the two stacks to sp, and then to fp. */
static struct function mark_switch(struct module *module)
{
	bool has_moved_sp = false;

	for (size_t at = 0; at < module->size;) {
		struct instruction instruction = decode(module, at);

		/* The decoder for arm64 describes such a sum only for sp. */
		if (has_moved_sp && (adds_register_to(&instruction, ARCH_REG_FP) ||
				     instruction.clobbers == 1U << ARCH_REG_FP)) {
			struct function function = function_at(module, at);

			follow(module, function, at, 0);
			mark_reached(module, RULE_SWITCH);
			return function;
		}
		has_moved_sp = adds_register_to(&instruction, ARCH_REG_SP);
		at += instruction.size;
	}
	return (struct function){0};
}

static void mark_after_switch(struct module *module, struct function switcher)
{
	for (size_t at = 0, count = 0; at < module->size && count < MAX_PLACES;) {
		struct instruction instruction = decode(module, at);

		at += instruction.size;
		if (instruction.flow == FLOW_CALL &&
		    instruction.target == module->address + switcher.start) {
			follow(module, function_at(module, at), at, 0);
			mark_reached(module, RULE_SWITCH);
			count++;
		}
	}
}

/*
 * From version 2 the call of the greenlet's `run` is in a function that never returns. Before, that
 * function also runs in the creator, and only what follows the call is the greenlet's. It ends with
 * a report that no parent is left to switch to.
 */
static void mark_start(struct module *module, size_t call, size_t call_size)
{
	struct function function = function_at(module, call);
	uint64_t report = plt_slot_of(module->file, "PyErr_WriteUnraisable");

	if (!follow(module, function, function.start, 0))
		memset(module->kinds + function.start, RULE_END, function.end - function.start);
	else if (!follow(module, function, call, report))
		mark_reached(module, RULE_END);
	memset(module->kinds + call, RULE_END, call_size);
}

/* The module has no other use for the function through which it calls `run`. */
static void mark_starts(struct module *module)
{
	uint64_t slot = plt_slot_of(module->file, "PyObject_Call")
				?: plt_slot_of(module->file, "PyEval_CallObjectWithKeywords");

	for (size_t at = 0, count = 0; at < module->size && count < MAX_PLACES;) {
		struct instruction instruction = decode(module, at);

		if (calls_import(module, &instruction, slot)) {
			mark_start(module, at, instruction.size);
			count++;
		}
		at += instruction.size;
	}
}

static bool exports(const struct symbol_table *table, const char *name)
{
	Elf64_Sym symbol;

	return symbol_table_find_hash(table, symbol_gnu_hash(name), &symbol, 1);
}

int greenlet_list_rows(const struct elf_file *file, struct cfi_overlay *out)
{
	CLEANUP(module_release) struct module module = {.file = file};
	struct symbol_table table = symbol_table_dynamic(file);
	struct function switcher;
	int r;

	if (!exports(&table, "PyInit__greenlet") && !exports(&table, "PyInit_greenlet"))
		return -ENOEXEC;
	r = module_read(&module);
	if (r < 0)
		return r;
	switcher = mark_switch(&module);
	if (!switcher.end)
		return -ENOEXEC;
	mark_after_switch(&module, switcher);
	mark_starts(&module);
	for (size_t at = 0; r == 0 && at < module.size; at++) {
		struct unwind_rule rule = {.kind = module.kinds[at], .arg = RULE_ARG_FINAL};

		if (rule.kind)
			r = cfi_overlay_add(out, module.address + at, module.address + at + 1,
					    rule);
	}
	return r;
}
