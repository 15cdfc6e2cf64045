/*
 * From a reference on the Java heap to the address at which its object is now, for both BPF and the
 * worker. Where the collector moves objects while Java code runs, a reference is corrected only
 * when the VM next loads it. This follows zBarrier.inline.hpp, zForwarding.inline.hpp and
 * zGeneration.hpp in OpenJDK's src/hotspot/share/gc/z/, and Shenandoah's forwarding beside that.
 *
 *	Shenandoah	the header of an object that has moved points to the copy
 *	ZGC		low bits tell which moves a reference has missed
 *	older ZGC	high bits tell that, and choose one of three mappings of the heap
 */
#pragma once

#include "bpf/abi/arch.h"
#include "bpf/runtimes/hotspot/peek.h"

#include ARCH_FILE(colors.h)

#define HOTSPOT_LOST 8 /* the address of an object that was not found, where nothing is mapped */

#define HOTSPOT_HEADER_BITS 7ULL
#define HOTSPOT_FORWARDED 3

/* In a ZGeneration, which the VM's tables don't describe: a map from the heap's granules. */
#define HOTSPOT_Z_FORWARDINGS 32
#define HOTSPOT_Z_MAP_ARRAY 8 /* it follows the length */
#define HOTSPOT_Z_GRANULE_SHIFT 21

#define HOTSPOT_Z_REMEMBERED 0x30 /* both bits are set where an old object refers to another */
#define HOTSPOT_Z_FROM_SHIFT 46	  /* an entry is this index, a new offset, and a bit if in use */
#define HOTSPOT_Z_TO_MASK ((1ULL << (HOTSPOT_Z_FROM_SHIFT - 1)) - 1)
#define HOTSPOT_Z_MAX_PROBES 32 /* a table is at most half full */
#define HOTSPOT_X_MAPPINGS 3

WALK_INLINE __u64 hotspot_root(const void *memory, const struct hotspot_vm *vm, __u32 root)
{
	return root ? hotspot_peek(memory, vm->library.start + root) : 0;
}

/* Thomas Wang's hash of 32 bits. */
WALK_INLINE __u32 hotspot_z_hash(__u32 key)
{
	key = (key << 15) - key - 1;
	key = (key ^ key >> 12) * 5;
	key = (key ^ key >> 4) * 2057;
	return key ^ key >> 16;
}

/* The table of the objects that have left the page at an offset in the heap, or 0. */
WALK_INLINE __u64 hotspot_z_table(const void *memory, __u64 map, __u64 offset)
{
	return hotspot_peek(memory, hotspot_peek(memory, map + HOTSPOT_Z_MAP_ARRAY) +
					    (offset >> HOTSPOT_Z_GRANULE_SHIFT) * sizeof(__u64));
}

/*
 * Gives the address that an object has by such a `table`, or HOTSPOT_LOST. `mask` has the
 * bits of an address that are an offset in the heap.
 */
WALK_INLINE __u64 hotspot_z_forward(const void *memory, const struct hotspot_vm *vm, __u64 table,
				    __u64 address, __u64 mask)
{
	__u64 index, last, entries, entry;

	if (!table)
		return address;
	index = ((address & mask) - hotspot_peek(memory, table)) >>
		(hotspot_peek(memory, table + vm->zgc.shift) & 63);
	last = hotspot_peek(memory, table + vm->zgc.length) - 1;
	entries =
		table + (vm->chunk.collector == HOTSPOT_ZGC ? vm->zgc.entries : vm->zgc.x_entries);
	if (index >> (64 - HOTSPOT_Z_FROM_SHIFT) || (last & (last + 1)))
		return HOTSPOT_LOST;
#ifdef __bpf__
#pragma clang loop unroll(disable)
#endif
	for (__u64 i = 0; i < HOTSPOT_Z_MAX_PROBES; i++) {
		entry = hotspot_peek(memory, entries + ((hotspot_z_hash(index) + i) & last) *
							       sizeof(entry));
		if (!(entry & 1))
			return address;
		if (entry >> HOTSPOT_Z_FROM_SHIFT == index)
			return (address & ~mask) | (entry >> 1 & mask & HOTSPOT_Z_TO_MASK);
	}
	return HOTSPOT_LOST;
}

/* The table by which a reference is stale, or 0. */
WALK_INLINE __u64 hotspot_z_stale_by(const void *memory, const struct hotspot_vm *vm,
				     __u64 reference, __u64 offset)
{
	__u64 bits = hotspot_z_remap_bits(reference), table = 0;
	bool old_is_stale = !(bits & hotspot_root(memory, vm, vm->zgc.old_mask));

	if (!(bits & hotspot_root(memory, vm, vm->zgc.young_mask)) &&
	    !(old_is_stale && (reference & HOTSPOT_Z_REMEMBERED) == HOTSPOT_Z_REMEMBERED))
		table = hotspot_z_table(
			memory, hotspot_root(memory, vm, vm->zgc.young) + HOTSPOT_Z_FORWARDINGS,
			offset);
	if (!table && old_is_stale)
		table = hotspot_z_table(
			memory, hotspot_root(memory, vm, vm->zgc.old) + HOTSPOT_Z_FORWARDINGS,
			offset);
	return table;
}

WALK_INLINE __u64 hotspot_z_resolve(const void *memory, const struct hotspot_vm *vm,
				    __u64 reference)
{
	__u64 address = reference, mask, table = 0;

	if (vm->chunk.collector == HOTSPOT_ZGC) {
		mask = hotspot_root(memory, vm, vm->zgc.offset_mask);
		/* The map's length shows that it is where it was. */
		if (!vm->zgc.offset_limit ||
		    hotspot_peek(memory,
				 hotspot_root(memory, vm, vm->zgc.young) + HOTSPOT_Z_FORWARDINGS) !=
			    hotspot_root(memory, vm, vm->zgc.offset_limit) >>
				    HOTSPOT_Z_GRANULE_SHIFT)
			return 0;
		address = hotspot_z_address(reference);
		table = hotspot_z_stale_by(memory, vm, reference, address & mask);
	} else {
		mask = hotspot_root(memory, vm, vm->zgc.x_offset_mask);
		if (reference & hotspot_root(memory, vm, vm->zgc.x_stale_mask))
			table = hotspot_z_table(memory,
						hotspot_root(memory, vm, vm->zgc.x_heap) +
							vm->zgc.x_forwardings,
						address & mask);
	}
	return address && mask ? hotspot_z_forward(memory, vm, table, address, mask) : 0;
}

/* Gives the object of a reference that is not compressed, or 0. */
WALK_INLINE __u64 hotspot_resolve(const void *memory, const struct hotspot_vm *vm, __u64 reference)
{
	__u64 header;

	if (vm->chunk.collector >= HOTSPOT_ZGC)
		return hotspot_z_resolve(memory, vm, reference);
	if (vm->chunk.collector != HOTSPOT_SHENANDOAH)
		return reference;
	header = hotspot_peek(memory, reference);
	return (header & HOTSPOT_HEADER_BITS) == HOTSPOT_FORWARDED && header != HOTSPOT_FORWARDED
		       ? header & ~HOTSPOT_HEADER_BITS
		       : reference;
}

/* Gives the object that the field at an address refers to, or 0, or HOTSPOT_LOST. */
WALK_INLINE __u64 hotspot_follow(const void *memory, const struct hotspot_vm *vm, __u64 field)
{
	__u64 reference = hotspot_peek(memory, field);

	if (vm->chunk.oop_size != sizeof(reference))
		reference = (__u32)reference ? vm->chunk.oop_base + ((__u64)(__u32)reference
								     << (vm->chunk.oop_shift & 63))
					     : 0;
	return hotspot_resolve(memory, vm, reference);
}
