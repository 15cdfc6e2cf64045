/* One running VM: what its tables say, and the runtime info that follows from that for BPF. */
#pragma once

#include "daemon/worker/runtimes/generations.h"
#include "daemon/worker/runtimes/hotspot/tables.h"

struct jvm {
	struct hotspot_symbols symbols; /* in the process */
	uint64_t bias;
	struct vm_tables tables;
	bool has_started;
	struct hotspot_vm info;
	struct generations store;
	bool has_dropped;
	const struct memory *memory; /* of the current call */
	struct memory_cache *cache;  /* what `memory` reads through while naming */
};

/* As an inspector's `prepare`. `state` is a struct jvm. */
int jvm_prepare(void *state, const struct memory *memory, struct runtime_info *info);

/* The value of a field of the structure at `base`, which is 0 for a static one. 0 on failure. */
static inline uint64_t jvm_read(const struct jvm *jvm, uint64_t base, enum vm_field_id id)
{
	const struct vm_field *field = &jvm->tables.fields[id];

	return memory_number(jvm->memory, base + field->offset, field->size);
}

static inline uint64_t jvm_offset(const struct jvm *jvm, enum vm_field_id id)
{
	return jvm->tables.fields[id].offset;
}
