#include "daemon/worker/runtimes/python/references.h"

#include "daemon/base/arch/aarch64/instructions.h"

#define REGISTERS 32

bool python_any_reference(struct bytes code, uint64_t address,
			  bool (*visit)(void *ctx, struct reference reference), void *ctx)
{
	uint64_t values[REGISTERS] = {0};

	for (size_t i = 0; i < code.size / A64_SIZE; i++) {
		struct reference reference = {.pc = address + i * A64_SIZE};
		uint32_t word = a64_at(code, i);
		uint64_t base = values[a64_source(word)];

		if (a64_is_adrp(word)) {
			values[a64_target(word)] = a64_adrp_page(word, reference.pc);
		} else if (a64_is_add(word)) {
			reference.address = base ? base + a64_added(word) : 0;
			values[a64_target(word)] = reference.address;
		} else if (a64_is_load(word)) {
			reference.address = base ? base + a64_load_offset(word) : 0;
			reference.is_load = true;
		}
		if (reference.address && visit(ctx, reference))
			return true;
	}
	return false;
}
