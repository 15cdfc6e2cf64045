/*
 * An address takes two instructions or more, with others between them. So all of this goes through
 * a function in order, and follows the values in the registers.
 */
#include "daemon/base/arch/aarch64/instructions.h"
#include "daemon/worker/runtimes/interpreter/machine_code.h"

#define REGISTERS 32
#define STACK_POINTER 31
#define FIRST_KEPT_REGISTER 19
#define MAX_NUMBERS 16

/* What is known of a register: the sum that `struct interpreter_tls` describes, or just its parts.
 */
struct value {
	bool known, has_thread; /* the second: the thread pointer is in it too */
	struct interpreter_tls sum;
};

/* Start with zeros and a function. */
struct reading {
	struct machine_function function;
	size_t next;
	struct value registers[REGISTERS];
	uint32_t word;	     /* the instruction that was read last */
	struct value loaded; /* the address from which that loads, if it does */
	size_t loaded_size;
};

static struct value number(uint64_t offset)
{
	return (struct value){.known = true, .sum.offset = (int64_t)offset};
}

static struct value slot_at(uint64_t address)
{
	return (struct value){.known = true, .sum.offset_slot = address};
}

static bool is_number(struct value value)
{
	return value.known && !value.has_thread && !value.sum.offset_slot;
}

static struct value add(struct value first, struct value second)
{
	return (struct value){
		first.known && second.known && !(first.sum.offset_slot && second.sum.offset_slot),
		first.has_thread || second.has_thread,
		{.offset_slot = first.sum.offset_slot | second.sum.offset_slot,
		 .offset = (int64_t)((uint64_t)first.sum.offset + second.sum.offset)}};
}

/* Sets `loaded` for an `ldr` of 32 or 64 bits, at an offset or by a second register. */
static void find_load(struct reading *reading)
{
	uint32_t word = reading->word;
	struct value base = reading->registers[a64_source(word)];

	reading->loaded_size = word >> 30 & 1 ? 8 : 4;
	if ((word & 0xbfc00000) == 0xb9400000)
		reading->loaded = add(base, number(a64_field(word, 10, 12) * reading->loaded_size));
	else if ((word & 0xbfe0fc00) == 0xb8606800)
		reading->loaded = add(base, reading->registers[a64_field(word, 16, 5)]);
	else
		reading->loaded = (struct value){0};
}

/* What the instruction leaves in its target. */
static struct value result_of(const struct reading *reading, uint64_t pc)
{
	uint32_t word = reading->word;
	struct value first = reading->registers[a64_source(word)];
	struct value second = reading->registers[a64_field(word, 16, 5)];
	uint64_t wide = (uint64_t)a64_field(word, 5, 16) << 16 * a64_field(word, 21, 2);

	if (a64_is_adrp(word))
		return number(a64_adrp_page(word, pc));
	if (a64_is_add(word))
		return add(first, number(a64_added(word)));
	if ((word & 0xffe0fc00) == 0x8b000000) /* add Xd, Xn, Xm */
		return add(first, second);
	if ((word & 0xffe0ffe0) == 0xaa0003e0) /* mov Xd, Xm */
		return second;
	if ((word & 0xff800000) == 0xd2800000) /* movz */
		return number(wide);
	if ((word & 0xff800000) == 0xf2800000) /* movk, into bits that movz has cleared */
		return add(reading->registers[a64_target(word)], number(wide));
	if ((word & 0xffffffe0) == 0xd53bd040) /* mrs Xd, tpidr_el0 */
		return (struct value){.known = true, .has_thread = true};
	if (is_number(reading->loaded) && reading->loaded_size == sizeof(uint64_t))
		return slot_at(reading->loaded.sum.offset);
	return (struct value){0};
}

/* A descriptor's function gives its second word, and changes no other register. */
static void follow_call(struct reading *reading)
{
	struct value *registers = reading->registers;
	struct value callee = registers[a64_source(reading->word)];
	bool is_direct = (reading->word & 0xfc000000) == 0x94000000;

	if (!is_direct && is_number(registers[0]) && callee.known &&
	    callee.sum.offset_slot == (uint64_t)registers[0].sum.offset)
		registers[0] = slot_at(callee.sum.offset_slot + sizeof(uint64_t));
	else
		memset(registers, 0, FIRST_KEPT_REGISTER * sizeof(*registers));
}

/* It may say so of an instruction that writes no such register, which only loses knowledge. */
static bool writes_target(uint32_t word)
{
	if ((word & 0x0a000000) == 0x08000000) /* a load or store */
		return !(word >> 26 & 1) && a64_field(word, 22, (word >> 28 & 3) == 3 ? 2 : 1);
	if ((word & 0x1c000000) == 0x14000000) /* a branch, or a system instruction such as mrs */
		return (word & 0xfff00000) == 0xd5300000;
	return (word & 0x1fe00000) != 0x1a400000; /* ccmp has flags in that place */
}

static bool read_next(struct reading *reading)
{
	uint64_t pc = reading->function.address + reading->next * A64_SIZE;
	uint32_t word = reading->word = a64_at(reading->function.code, reading->next);

	if (reading->next++ >= reading->function.code.size / A64_SIZE)
		return false;
	find_load(reading);
	if (a64_is_call(word))
		follow_call(reading);
	else if (writes_target(word) && a64_target(word) != STACK_POINTER)
		reading->registers[a64_target(word)] = result_of(reading, pc);
	if ((word & 0x3e400000) == 0x28400000) /* ldp */
		reading->registers[a64_field(word, 10, 5)] = (struct value){0};
	return true;
}

bool machine_find_tls(struct machine_function function, struct interpreter_tls *out)
{
	struct reading reading = {.function = function};

	while (read_next(&reading)) {
		if (reading.loaded.known && reading.loaded.has_thread) {
			*out = reading.loaded.sum;
			return true;
		}
	}
	return false;
}

/* Of the instruction that is read next, or 0. */
static uint64_t next_target(const struct reading *reading)
{
	uint32_t word = a64_at(reading->function.code, reading->next);
	struct value callee = reading->registers[a64_source(word)];

	if (a64_is_jump(word & ~(1U << 31))) /* makes `b` of `bl` */
		return reading->function.address +
		       (reading->next + a64_signed_field(word, 0, 26)) * A64_SIZE;
	return a64_is_call(word) && callee.known ? callee.sum.offset_slot : 0;
}

size_t machine_find_calls(struct machine_function function, struct machine_call *out, size_t limit)
{
	struct reading reading = {.function = function};
	size_t count = 0;

	while (count < limit) {
		uint64_t target = next_target(&reading);

		if (!read_next(&reading))
			break;
		if (target && !machine_is_within(function, target))
			out[count++] = (struct machine_call){
				target, function.address + reading.next * A64_SIZE};
	}
	return count;
}

/* A switch takes such an address too, but by `adr`. */
bool machine_sets_jump(struct machine_function function)
{
	struct reading reading = {.function = function};

	while (read_next(&reading)) {
		struct value result = reading.registers[a64_target(reading.word)];

		if (a64_is_add(reading.word) && is_number(result) &&
		    machine_is_within(function, result.sum.offset))
			return true;
	}
	return false;
}

uint64_t machine_find_pair(struct machine_function function, uint64_t distance)
{
	struct reading reading = {.function = function};
	uint64_t numbers[MAX_NUMBERS];
	size_t count = 0;

	while (read_next(&reading)) {
		uint64_t target = reading.loaded.sum.offset;

		if (!is_number(reading.loaded))
			continue;
		if (reading.loaded_size == sizeof(uint32_t) && count < MAX_NUMBERS)
			numbers[count++] = target;
		for (size_t i = 0; i < count && reading.loaded_size == sizeof(uint64_t); i++) {
			if (target == numbers[i] + distance)
				return target;
		}
	}
	return 0;
}
