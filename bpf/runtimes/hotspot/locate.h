/* Reads what differs between two processes of one libjvm, for both BPF and the worker. */
#pragma once

#include "bpf/runtimes/hotspot/layout.h"

/* Reads an unsigned number from the process. A failure gives 0. */
struct hotspot_memory {
	__u64 (*number)(const void *ctx, __u64 address, __u32 size);
	const void *ctx;
};

WALK_INLINE __u64 hotspot_word(struct hotspot_memory reader, __u64 address)
{
	return reader.number(reader.ctx, address, sizeof(__u64));
}

WALK_INLINE __u32 hotspot_int(struct hotspot_memory reader, __u64 address)
{
	return (__u32)reader.number(reader.ctx, address, sizeof(__u32));
}

WALK_INLINE __u64 hotspot_variable(const struct hotspot_vm *vm, struct hotspot_memory reader,
				   __u32 root, __u32 size)
{
	/* A missing one is read at address 0. A branch for each would be much for the verifier. */
	__u64 present = ((__u64)root + 0xffffffff) >> 32;

	make_opaque(present);
	return reader.number(reader.ctx, (vm->library.start + root) & -present, size);
}

/* Sets the ranges of the interpreter and the code cache. Returns whether those can be used. */
WALK_INLINE bool hotspot_locate_code(struct hotspot_vm *vm, struct hotspot_memory reader)
{
	const struct hotspot_roots *roots = &vm->roots;
	__u64 base = vm->library.start, queue = hotspot_word(reader, base + roots->interpreter);
	__u64 array = hotspot_word(reader, base + roots->heaps);
	__u32 count = hotspot_int(reader, array + roots->array_length);

	vm->scope.describes_all_code = hotspot_variable(vm, reader, roots->describes_all_code, 1);
	vm->call_stub_return = hotspot_word(reader, base + roots->call_stub_return);
	vm->interpreter.start = hotspot_word(reader, queue + roots->queue_buffer);
	vm->interpreter.size = hotspot_int(reader, queue + roots->queue_end);
	vm->code_cache.start = hotspot_word(reader, base + roots->cache_low);
	vm->code_cache.size = hotspot_word(reader, base + roots->cache_high) - vm->code_cache.start;
	array = hotspot_word(reader, array + roots->array_data);
	for (__u32 i = 0; i < HOTSPOT_MAX_HEAPS; i++) {
		struct hotspot_heap *heap = &vm->heaps[i];
		__u64 at, space;

		*heap = (struct hotspot_heap){0};
		if (i >= count)
			continue;
		at = hotspot_word(reader, array + i * sizeof(__u64));
		space = at + roots->heap_memory;
		heap->range.start = hotspot_word(reader, space + roots->space_low);
		heap->range.size =
			hotspot_word(reader, space + roots->space_high) - heap->range.start;
		heap->segment_map = hotspot_word(reader, at + roots->heap_map + roots->space_low);
		vm->blob.segment_shift = (__u16)hotspot_int(reader, at + roots->heap_shift);
	}
	return count && count <= HOTSPOT_MAX_HEAPS && !(vm->code_cache.size >> 32);
}

/* Sets `chunk`. Returns false while the VM has yet to work out the offsets. */
WALK_INLINE bool hotspot_locate_chunks(struct hotspot_vm *vm, struct hotspot_memory reader)
{
	const struct hotspot_roots *roots = &vm->roots;
	struct hotspot_chunk_layout *chunk = &vm->chunk;

	chunk->barrier = hotspot_variable(vm, reader, roots->barrier, sizeof(__u64));
	chunk->entry_return = roots->entry_return ? vm->library.start + roots->entry_return : 0;
	chunk->oop_base = hotspot_variable(vm, reader, roots->oop_base, sizeof(__u64));
	chunk->oop_shift = hotspot_variable(vm, reader, roots->oop_shift, sizeof(int));
	chunk->oop_size = hotspot_variable(vm, reader, roots->compressed_oops, 1) ? 4 : 8;
	chunk->tail = hotspot_variable(vm, reader, roots->tail, sizeof(int));
	chunk->parent = hotspot_variable(vm, reader, roots->parent, sizeof(int));
	chunk->sp = hotspot_variable(vm, reader, roots->sp, sizeof(int));
	chunk->bottom = hotspot_variable(vm, reader, roots->bottom, sizeof(int));
	chunk->stack = hotspot_variable(vm, reader, roots->stack, sizeof(int));
	chunk->collector = hotspot_variable(vm, reader, roots->shenandoah, 1) * HOTSPOT_SHENANDOAH;
	if (hotspot_variable(vm, reader, roots->zgc, 1))
		chunk->collector = hotspot_variable(vm, reader, vm->zgc.x_heap, sizeof(__u64))
					   ? HOTSPOT_OLDER_ZGC
					   : HOTSPOT_ZGC;
	if (roots->tail && roots->parent && roots->sp && roots->bottom && roots->stack)
		return !chunk->barrier ||
		       (chunk->tail && chunk->parent && chunk->sp && chunk->bottom && chunk->stack);
	chunk->oop_size = 0;
	return true;
}
