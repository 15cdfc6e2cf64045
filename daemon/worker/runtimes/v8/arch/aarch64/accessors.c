#include "daemon/worker/runtimes/v8/accessors.h"

#include "daemon/base/arch/aarch64/instructions.h"
#include "daemon/worker/runtimes/v8/metadata.h"

#define MAX_INSTRUCTIONS 8
#define REGISTERS 32

struct step {
	uint64_t next;
	uint32_t word;
	uint64_t registers[REGISTERS]; /* 0 where unknown */
};

/* `add Xd, Xn, #offset` */
static bool is_addition(uint32_t word)
{
	return (word & 0xffc00000) == 0x91000000;
}

/* `ldr Wt, [Xn, #offset]` */
static bool is_narrow_load(uint32_t word)
{
	return (word & 0xffc00000) == 0xb9400000;
}

static uint64_t result_of(const struct elf_file *file, const struct step *step)
{
	uint64_t base = step->registers[a64_source(step->word)];
	uint64_t offset = a64_field(step->word, 10, 12);
	size_t size = a64_is_load(step->word) ? sizeof(uint64_t) : sizeof(uint32_t);

	if (a64_is_adrp(step->word))
		return a64_adrp_page(step->word, step->next);
	if (base && is_addition(step->word))
		return base + offset;
	if (base && (a64_is_load(step->word) || is_narrow_load(step->word)))
		return v8_number_at(file, base + offset * size, size);
	return 0;
}

/* Returns false at the function's return, and at a branch or a call. */
static bool advance(const struct elf_file *file, struct step *step)
{
	int64_t distance;

	step->word = v8_number_at(file, step->next, A64_SIZE);
	if (a64_is_return(step->word) || a64_is_call(step->word) ||
	    a64_branches(step->word, &distance))
		return false;
	step->registers[a64_target(step->word)] = result_of(file, step);
	step->next += A64_SIZE;
	return true;
}

uint64_t v8_value_returned(const struct elf_file *file, uint64_t function)
{
	struct step step = {.next = function};

	for (int i = 0; function && i < MAX_INSTRUCTIONS; i++) {
		if (!advance(file, &step))
			return a64_is_return(step.word) ? step.registers[0] : 0;
	}
	return 0;
}

/* An `adrp` gives only the page, and the first instruction that uses that gives the rest. */
uint64_t v8_address_used(const struct elf_file *file, uint64_t function)
{
	struct step step = {.next = function};

	for (int i = 0; function && i < MAX_INSTRUCTIONS && advance(file, &step); i++) {
		uint64_t result = step.registers[a64_target(step.word)];

		if (result && !a64_is_adrp(step.word))
			return result;
	}
	return 0;
}

/* This serves only versions that are not supported here. */
void v8_list_named_numbers(const struct elf_file *file __attribute__((unused)),
			   void (*visit)(void *, const char *, uint32_t) __attribute__((unused)),
			   void *ctx __attribute__((unused)))
{
}
