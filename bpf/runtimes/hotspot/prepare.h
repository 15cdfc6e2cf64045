/* Fits what the worker has prepared for one process of a libjvm to another of the same. */
#pragma once

#include "bpf/runtimes/core/collection.h"
#include "bpf/runtimes/hotspot/locate.h"

static __always_inline __u64 hotspot_read_number(const void *ctx __attribute__((unused)),
						 __u64 address, __u32 size)
{
	return read_user_number(address, size);
}

GLOBAL_SUBPROG int hotspot_prepare(const struct collection *collection, struct attachment *copy)
{
	const struct hotspot_memory reader = {hotspot_read_number, NULL};
	struct hotspot_range before;
	struct hotspot_vm *vm;

	if (!collection || !copy)
		return false;
	vm = (struct hotspot_vm *)copy->info.data;
	before = vm->interpreter;
	vm->library.start = copy->bias;
	if (!hotspot_locate_code(vm, reader) || !hotspot_locate_chunks(vm, reader))
		return false;
	vm->method_entries.start += vm->interpreter.start - before.start;
	for (int i = 0; i < HOTSPOT_METHOD_ENTRIES; i++)
		vm->entries[i].start += vm->interpreter.start - before.start;
	if (vm->interpreter.size == before.size)
		return true;
	/* Other flags give other code. Only a pc that is interrupted in it needs its entries. */
	vm->method_entries.size = 0;
	return vm->interpreter.size && !hotspot_holds(&vm->interpreter, collection->pc);
}
