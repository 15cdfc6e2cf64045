/*
 * OTP 29 exports only the interface for NIFs, and distributions strip the rest. So each function
 * that is read here is exported for NIFs, or is found by a text or a constant that only it has.
 */
#include "daemon/worker/runtimes/beam/machine.h"

#include "daemon/worker/runtimes/beam/arch/x86_64/uses.h"
#include "daemon/worker/runtimes/interpreter/binary.h"

#define MAX_TEXT (64 * MIB)
#define MAX_OFFSET 4096
#define MAX_CANDIDATES 64

/* The shift from a code index to its struct beam_ranges. */
#define RANGES_SHIFT 5

struct finder {
	const struct elf_file *file;
	struct beam_info *out;
	struct uses uses;
	uint64_t text_address;
	struct bytes text;
};

static bool is_field(const struct use *use, enum use_kind kind, unsigned size)
{
	return use->kind == kind && (!size || use->size == size) && use->base && use->offset > 0 &&
	       use->offset < MAX_OFFSET;
}

/* The first address that is used in this way, or 0. A `size` of 0 is any. */
static uint64_t first_global(const struct uses *uses, enum use_kind kind, unsigned size)
{
	FOR_EACH_USE(use, uses)
	if (use->kind == kind && (!size || use->size == size) && use->global)
		return use->global;
	return 0;
}

/* The first 32-bit global that the listed function reads, or else its first callee. */
static uint64_t first_number(struct finder *finder)
{
	if (!first_global(&finder->uses, USE_LOAD, sizeof(uint32_t)))
		uses_list(finder->file, first_global(&finder->uses, USE_CALL, 0), &finder->uses);
	return first_global(&finder->uses, USE_LOAD, sizeof(uint32_t));
}

/* enif_get_atom_length() reads the pages of the table, and the second of an atom's two lengths. */
static bool find_atoms(struct finder *finder, uint64_t function)
{
	struct beam_info *out = finder->out;

	uses_list(finder->file, function, &finder->uses);
	out->atom_pages = first_global(&finder->uses, USE_LOAD, sizeof(uint64_t));
	FOR_EACH_USE(use, &finder->uses)
	if (is_field(use, USE_LOAD, sizeof(uint16_t)) &&
	    use->offset % sizeof(uint64_t) == sizeof(uint16_t))
		out->atom_length = use->offset - sizeof(uint16_t);
	return out->atom_pages && out->atom_length;
}

/* enif_thread_type() gets the scheduler by its key, and reads the field after its process. */
static bool find_scheduler(struct finder *finder, uint64_t function)
{
	struct beam_info *out = finder->out;

	uses_list(finder->file, function, &finder->uses);
	FOR_EACH_USE(use, &finder->uses)
	if (is_field(use, USE_LOAD, sizeof(uint32_t)) && !out->scheduler_process)
		out->scheduler_process = use->offset - sizeof(uint64_t);
	out->scheduler_key = first_number(finder);
	return out->scheduler_key && out->scheduler_process - 1 < MAX_OFFSET;
}

/* The last field of a module's header is its table of functions, and the lines come before. */
static void find_header(const struct uses *uses, struct beam_info *out)
{
	const struct use *functions = NULL;

	out->header_lines = out->header_functions = 0;
	FOR_EACH_USE(use, uses)
	if (is_field(use, USE_ADDRESS, 0) && use->offset > out->header_functions) {
		functions = use;
		out->header_functions = use->offset;
	}
	FOR_EACH_USE(use, uses)
	if (functions && is_field(use, USE_LOAD, sizeof(uint64_t)) &&
	    use->base == functions->base && use->offset < functions->offset &&
	    use->offset > out->header_lines)
		out->header_lines = use->offset;
}

/* Returns whether the function around an address looks like erts_lookup_function_info(). */
static bool try_lookup(struct finder *finder, uint64_t address)
{
	struct beam_info *out = finder->out;

	uses_list(finder->file, address, &finder->uses);
	find_header(&finder->uses, out);
	out->code_index = first_number(finder);
	out->ranges = 0;
	FOR_EACH_USE(use, &finder->uses)
	if (use->kind != USE_CALL && use->global && use->global != out->code_index &&
	    (!out->ranges || use->global < out->ranges))
		out->ranges = use->global;
	return out->header_lines && out->code_index && out->ranges &&
	       (finder->uses.shifts >> RANGES_SHIFT & 1);
}

/* Without its symbol, the function is known by how it starts its result: mov qword [r + 8], 5. */
static bool find_ranges(struct finder *finder, uint64_t function)
{
	static const uint8_t end[] = {8, 5, 0, 0, 0};
	const uint8_t *text = finder->text.data, *found;
	size_t at = 0, tries = 0;

	if (function)
		return try_lookup(finder, function);
	while (tries < MAX_CANDIDATES &&
	       (found = memmem(text + at, finder->text.size - at, end, sizeof(end)))) {
		at = found - text + 1;
		if (at < 3 || found[-2] != 0xc7 || found[-1] >> 3 != 0x40 >> 3)
			continue;
		tries++;
		if (try_lookup(finder, finder->text_address + at))
			return true;
	}
	return false;
}

/* In the listed function, the last call before an address is used. */
static const struct use *call_before(const struct uses *uses, uint64_t global)
{
	const struct use *call = NULL;

	FOR_EACH_USE(use, uses)
	{
		if (use->kind == USE_ADDRESS && use->global == global)
			return call;
		if (use->kind == USE_CALL)
			call = use;
	}
	return NULL;
}

/* Finds the call that comes before a text is printed. Returns the function that it calls, or 0. */
static uint64_t find_root(struct finder *finder, uint64_t last_words, struct beam_root *out)
{
	size_t tries = 0;
	int32_t value;

	for (size_t at = sizeof(value); at <= finder->text.size && tries < MAX_CANDIDATES; at++) {
		const struct use *call;

		memcpy(&value, finder->text.data + at - sizeof(value), sizeof(value));
		if (finder->text_address + at + value != last_words &&
		    (uint64_t)value != last_words)
			continue;
		tries++;
		uses_list(finder->file, finder->text_address + at, &finder->uses);
		call = call_before(&finder->uses, last_words);
		if (call) {
			*out = (struct beam_root){call->next, finder->uses.fp_offset};
			return call->global;
		}
	}
	return 0;
}

/* Whether this stores the address of the MFA before a pc, where both are fields of one process. */
static bool stores_function(const struct use *use)
{
	const struct use *mfa = use->value_from;

	return is_field(use, USE_STORE, sizeof(uint64_t)) && mfa && mfa->kind == USE_ADDRESS &&
	       mfa->offset == -(int64_t)sizeof(struct beam_mfa) && mfa->base_from &&
	       is_field(mfa->base_from, USE_LOAD, sizeof(uint64_t)) &&
	       mfa->base_from->base == use->base;
}

/* The first fields that erts_dirty_process_main() writes are the tops of the heap and the stack. */
static bool find_process(struct finder *finder, uint64_t function)
{
	struct beam_info *out = finder->out;
	int64_t lowest = MAX_OFFSET;
	unsigned process = 0;

	uses_list(finder->file, function, &finder->uses);
	FOR_EACH_USE(use, &finder->uses)
	if (!process && stores_function(use)) {
		process = use->base;
		out->process_function = use->offset;
		out->process_pc = use->value_from->base_from->offset;
	}
	FOR_EACH_USE(use, &finder->uses)
	if (is_field(use, USE_STORE, 0) && use->base == process && use->offset < lowest)
		lowest = use->offset;
	out->process_stack = lowest + sizeof(uint64_t);
	return process && out->process_stack < out->process_pc;
}

static bool find_all(struct finder *finder, const struct beam_anchors *anchors)
{
	uint64_t loops[BEAM_SCHEDULER_KINDS];

	for (size_t i = 0; i < BEAM_SCHEDULER_KINDS; i++)
		loops[i] = find_root(finder, anchors->last_words[i], &finder->out->roots[i]);
	return loops[0] && loops[1] == loops[2] &&
	       find_atoms(finder, anchors->symbols[BEAM_GET_ATOM_LENGTH].st_value) &&
	       find_scheduler(finder, anchors->symbols[BEAM_THREAD_TYPE].st_value) &&
	       find_ranges(finder, anchors->symbols[BEAM_LOOKUP_FUNCTION].st_value) &&
	       find_process(finder, loops[1]);
}

bool beam_read_machine_code(const struct elf_file *file, const struct beam_anchors *anchors,
			    struct beam_info *out, struct runtime_info *info)
{
	CLEANUP(freep) struct finder *finder = malloc(sizeof(*finder));
	CLEANUP(freep) uint8_t *text = NULL;
	__u64 start, size;

	if (!finder ||
	    !interpreter_find_segment(file, anchors->symbols[BEAM_THREAD_TYPE].st_value, &start,
				      &size) ||
	    size > MAX_TEXT || size > file->size)
		return false;
	text = malloc(size);
	if (!text)
		return false;
	finder->file = file;
	finder->out = out;
	finder->text_address = start;
	finder->text = (struct bytes){text, elf_file_read_at(file, start, text, size)};
	if (!find_all(finder, anchors))
		return false;
	/* The dirty schedulers' loop was listed last. */
	reader_add_range(info, finder->uses.start, finder->uses.size, BEAM_ROLE_DIRTY);
	return true;
}
