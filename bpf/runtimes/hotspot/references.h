/*
 * From a reference on the Java heap to the address at which its object is now. Where the collector
 * moves objects while Java code runs, a reference is corrected only when the VM next loads it. This
 * follows zBarrier.inline.hpp, zForwarding.inline.hpp and zGeneration.hpp in OpenJDK's
 * src/hotspot/share/gc/z/, and shenandoahForwarding.inline.hpp beside that.
 *
 *	Shenandoah	the header of an object that has moved points to the copy
 *	ZGC		low bits tell which moves a reference has missed
 *	older ZGC	high bits tell that, and choose one of three mappings of the heap
 */
#pragma once

#include "bpf/runtimes/hotspot/state.h"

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

/* Thomas Wang's hash of 32 bits. */
static __always_inline __u32 hotspot_z_hash(__u32 key)
{
	key = (key << 15) - key - 1;
	key = (key ^ key >> 12) * 5;
	key = (key ^ key >> 4) * 2057;
	return key ^ key >> 16;
}

/* The table of the objects that have left the page at an offset in the heap, or 0. */
static __always_inline __u64 hotspot_z_table(__u64 map, __u64 offset)
{
	return read_user_word(read_user_word(map + HOTSPOT_Z_MAP_ARRAY) +
			      (offset >> HOTSPOT_Z_GRANULE_SHIFT) * sizeof(__u64));
}

/*
 * Gives the address that an object has by such a `table`, or HOTSPOT_LOST. `mask` has the
 * bits of an address that are an offset in the heap.
 */
static __always_inline __u64 hotspot_z_forward(const struct hotspot_vm *vm, __u64 table,
					       __u64 address, __u64 mask)
{
	__u64 index, last, entries, entry;

	if (!table)
		return address;
	index = ((address & mask) - read_user_word(table)) >>
		(read_user_word(table + vm->zgc.shift) & 63);
	last = read_user_word(table + vm->zgc.length) - 1;
	entries =
		table + (vm->chunk.collector == HOTSPOT_ZGC ? vm->zgc.entries : vm->zgc.x_entries);
	if (index >> (64 - HOTSPOT_Z_FROM_SHIFT) || (last & (last + 1)))
		return HOTSPOT_LOST;
#pragma clang loop unroll(disable)
	for (__u64 i = 0; i < HOTSPOT_Z_MAX_PROBES; i++) {
		entry = read_user_word(entries +
				       ((hotspot_z_hash(index) + i) & last) * sizeof(entry));
		if (!(entry & 1))
			return address;
		if (entry >> HOTSPOT_Z_FROM_SHIFT == index)
			return (address & ~mask) | (entry >> 1 & mask & HOTSPOT_Z_TO_MASK);
	}
	return HOTSPOT_LOST;
}

/* The table by which a reference is stale, or 0. */
static __always_inline __u64 hotspot_z_stale_by(const struct hotspot_vm *vm, __u64 reference,
						__u64 offset)
{
	__u64 bits = hotspot_z_remap_bits(reference), table = 0;
	bool old_is_stale = !(bits & hotspot_root(vm, vm->zgc.old_mask));

	if (!(bits & hotspot_root(vm, vm->zgc.young_mask)) &&
	    !(old_is_stale && (reference & HOTSPOT_Z_REMEMBERED) == HOTSPOT_Z_REMEMBERED))
		table = hotspot_z_table(hotspot_root(vm, vm->zgc.young) + HOTSPOT_Z_FORWARDINGS,
					offset);
	if (!table && old_is_stale)
		table = hotspot_z_table(hotspot_root(vm, vm->zgc.old) + HOTSPOT_Z_FORWARDINGS,
					offset);
	return table;
}

static __always_inline __u64 hotspot_z_resolve(const struct hotspot_vm *vm, __u64 reference)
{
	__u64 address = reference, mask, table = 0;

	if (vm->chunk.collector == HOTSPOT_ZGC) {
		mask = hotspot_root(vm, vm->zgc.offset_mask);
		/* The map's length shows that it is where it was. */
		if (!vm->zgc.offset_limit ||
		    read_user_word(hotspot_root(vm, vm->zgc.young) + HOTSPOT_Z_FORWARDINGS) !=
			    hotspot_root(vm, vm->zgc.offset_limit) >> HOTSPOT_Z_GRANULE_SHIFT)
			return 0;
		address = hotspot_z_address(reference);
		table = hotspot_z_stale_by(vm, reference, address & mask);
	} else {
		mask = hotspot_root(vm, vm->zgc.x_offset_mask);
		if (reference & hotspot_root(vm, vm->zgc.x_stale_mask))
			table = hotspot_z_table(hotspot_root(vm, vm->zgc.x_heap) +
							vm->zgc.x_forwardings,
						address & mask);
	}
	return address && mask ? hotspot_z_forward(vm, table, address, mask) : 0;
}

/*
 * BPF can read a page of the older ZGC's heap only through a mapping by which the VM has touched
 * it. Gives an address's twin in the mapping that has `size` bytes from there, or else one byte.
 */
GLOBAL_SUBPROG __u64 hotspot_readable(const struct hotspot_vm *vm, __u64 address, __u64 size)
{
	__u64 mask, twin;
	__u8 byte;

	if (!vm || address <= HOTSPOT_LOST || vm->chunk.collector != HOTSPOT_OLDER_ZGC)
		return address;
	mask = hotspot_root(vm, vm->zgc.x_offset_mask);
	for (int i = 0; i < HOTSPOT_X_MAPPINGS; i++) {
		twin = (address & mask) | (mask + 1) << i;
		if (!read_user(&byte, sizeof(byte), twin))
			continue;
		address = twin;
		if (read_user(&byte, sizeof(byte), twin + size - 1))
			break;
	}
	return address;
}

/* Gives the object that the field at an address refers to, or 0, or HOTSPOT_LOST. */
GLOBAL_SUBPROG __u64 hotspot_read_reference(const struct hotspot_vm *vm, __u64 field)
{
	__u64 address = read_user_word(field), header;

	if (!vm || !vm->chunk.oop_size)
		return 0;
	if (vm->chunk.collector >= HOTSPOT_ZGC)
		return hotspot_z_resolve(vm, address);
	if (vm->chunk.oop_size != sizeof(address))
		address = (__u32)address ? vm->chunk.oop_base + ((__u64)(__u32)address
								 << (vm->chunk.oop_shift & 63))
					 : 0;
	if (vm->chunk.collector != HOTSPOT_SHENANDOAH)
		return address;
	header = read_user_word(address);
	return (header & HOTSPOT_HEADER_BITS) == HOTSPOT_FORWARDED && header != HOTSPOT_FORWARDED
		       ? header & ~HOTSPOT_HEADER_BITS
		       : address;
}
