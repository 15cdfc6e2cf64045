/* Takes arm64 instructions apart, as far as any of the worker's parts needs to. */
#pragma once

#include "daemon/base/bytes.h"

#define A64_SIZE 4

#define A64_NOP 0xd503201f
#define A64_BTI_C 0xd503245f
#define A64_RET 0xd65f03c0
#define A64_SVC 0xd4000001
#define A64_BR_X16 0xd61f0200
#define A64_BR_X17 0xd61f0220

/* The instruction at an index, or outside the code 0, which is none. */
static inline uint32_t a64_at(struct bytes code, size_t index)
{
	uint32_t word = 0;

	if (index < code.size / A64_SIZE)
		memcpy(&word, code.data + index * A64_SIZE, sizeof(word));
	return word;
}

static inline uint32_t a64_field(uint32_t word, unsigned int low, unsigned int width)
{
	return word >> low & ((1U << width) - 1);
}

static inline int64_t a64_signed_field(uint32_t word, unsigned int low, unsigned int width)
{
	int64_t sign = 1LL << (width - 1);

	return (a64_field(word, low, width) ^ sign) - sign;
}

/* The register that most instructions write, and the first that they read. */
static inline uint32_t a64_target(uint32_t word)
{
	return a64_field(word, 0, 5);
}

static inline uint32_t a64_source(uint32_t word)
{
	return a64_field(word, 5, 5);
}

static inline bool a64_is_adrp(uint32_t word)
{
	return (word & 0x9f000000) == 0x90000000;
}

static inline uint64_t a64_adrp_page(uint32_t word, uint64_t address)
{
	return (address & ~0xfffULL) +
	       (uint64_t)(a64_signed_field(word, 5, 19) * 4 + a64_field(word, 29, 2)) * 0x1000;
}

/* `ldr Xt, [Xn, #offset]` */
static inline bool a64_is_load(uint32_t word)
{
	return (word & 0xffc00000) == 0xf9400000;
}

static inline uint64_t a64_load_offset(uint32_t word)
{
	return a64_field(word, 10, 12) * sizeof(uint64_t);
}

/* `add Xd, Xn, #number` */
static inline bool a64_is_add(uint32_t word)
{
	return (word & 0xff800000) == 0x91000000;
}

static inline uint64_t a64_added(uint32_t word)
{
	return (uint64_t)a64_field(word, 10, 12) << 12 * a64_field(word, 22, 1);
}

/* `b`, which is never a call. */
static inline bool a64_is_jump(uint32_t word)
{
	return (word & 0xfc000000) == 0x14000000;
}

/* Whether it is a direct jump, conditional or not, and if so by how many instructions. */
static inline bool a64_branches(uint32_t word, int64_t *distance)
{
	if (a64_is_jump(word))
		*distance = a64_signed_field(word, 0, 26);
	else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000)
		*distance = a64_signed_field(word, 5, 19); /* b.cond, cbz and cbnz */
	else if ((word & 0x7e000000) == 0x36000000)
		*distance = a64_signed_field(word, 5, 14); /* tbz and tbnz */
	else
		return false;
	return true;
}

/* `bl`, `blr`, and the kinds of `blr` that authenticate. */
static inline bool a64_is_call(uint32_t word)
{
	return (word & 0xfc000000) == 0x94000000 || (word & 0xfefff000) == 0xd63f0000;
}

/* `ret`, `retaa` and `retab`. */
static inline bool a64_is_return(uint32_t word)
{
	return word == A64_RET || (word & ~0x400U) == 0xd65f0bff;
}
