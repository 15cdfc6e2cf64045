/* Finds offsets in the code of Go's src/runtime/asm_arm64.s and tls_arm64.s. */
#include "daemon/base/arch/aarch64/instructions.h"
#include "daemon/worker/runtimes/go/arch.h"

#define READ_THREAD_POINTER 0xd53bd040 /* mrs x0, tpidr_el0 */
#define STORE_G 0xf83b681c	       /* str x28, [x0, x27] */

const uint32_t go_arch_absolute = R_AARCH64_ABS64;
const bool go_arch_has_link = true;
const char go_arch_tls_function[] = "runtime.save_g";

/* The index of the first instruction from `index` on that is `word` within `mask`, or the count. */
static size_t find(struct bytes code, size_t index, uint32_t word, uint32_t mask)
{
	while (index < code.size / A64_SIZE && (a64_at(code, index) & mask) != word)
		index++;
	return index;
}

/* `movz` or `movk` */
static bool sets_16_bits(uint32_t word)
{
	return (word & 0xdf800000) == 0xd2800000;
}

/*
 * The offset goes to x27, between reading the thread pointer and storing g:
 *
 *	movz, and perhaps movk		in a program
 *	adrp SLOT; ldr SLOT		in a library
 */
bool go_arch_find_tls(struct bytes code, uint64_t address, struct go_info *info)
{
	size_t start = find(code, 0, READ_THREAD_POINTER, UINT32_MAX);
	size_t end = find(code, start, STORE_G, UINT32_MAX);
	uint64_t offset = 0, page = 0;

	for (size_t i = start + 1; i < end; i++) {
		uint32_t word = a64_at(code, i);

		if (sets_16_bits(word))
			offset |= (uint64_t)a64_field(word, 5, 16) << 16 * a64_field(word, 21, 2);
		else if (a64_is_adrp(word))
			page = a64_adrp_page(word, address + i * A64_SIZE);
		else if (a64_is_load(word) && page)
			info->tls_offset_slot = page + a64_load_offset(word);
	}
	info->tls_offset = (int64_t)offset;
	return a64_at(code, end) == STORE_G && (offset || info->tls_offset_slot);
}

/* mov sp, x13; str x4, [sp] */
bool go_arch_find_call_c_slot(struct bytes code, struct go_info *info)
{
	info->call_c_slot = 0;
	return a64_at(code, find(code, 0, 0x910001bf, UINT32_MAX) + 1) == 0xf90003e4;
}

/* mcall and morestack lose the link register by their last call before `mov sp, x0`. */
uint64_t go_arch_leaving_size(const struct go_binary *binary, const struct go_function *function)
{
	uint8_t buffer[GO_ARCH_MAX_CODE];
	struct bytes code;
	size_t index;

	if (go_is_assembly(function, "runtime.morestack_noctxt"))
		return function->end - function->start;
	if (!(function->flags & GO_FLAG_WRITES_SP) || go_role_of(function) != GO_ROLE_LEAVE)
		return 0;
	code = go_read_code(binary, function, buffer);
	index = find(code, 0, 0x9100001f, UINT32_MAX);
	while (index && !a64_is_call(a64_at(code, index)))
		index--;
	return index * A64_SIZE;
}
