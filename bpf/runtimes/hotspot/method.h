/*
 * From a Method to its names and its tag, for both BPF and the daemon. The includer defines
 *
 *	__u64 hotspot_peek(const void *memory, __u64 address)
 *
 * which gives 0 for a word that can't be read.
 */
#pragma once

#include "layout.h"

struct hotspot_method {
	__u64 const_method, pool, holder;
	__u64 class_name, name; /* Symbols */
	__u32 code_size;
	__u32 tag;
};

/*
 * A class that is loaded in the place of an unloaded one can have all the same addresses. But each
 * Symbol starts with a random hash, so the tag covers those of the two names.
 */
WALK_INLINE bool hotspot_read_method(const void *memory, const struct hotspot_method_layout *layout,
				     __u64 address, struct hotspot_method *out)
{
	__u64 hash, index;

	out->const_method = hotspot_peek(memory, address + layout->const_method);
	out->pool = hotspot_peek(memory, out->const_method + layout->pool);
	/* The name's index is in the same word as the size. */
	hash = hotspot_peek(memory, out->const_method + layout->code_size);
	out->code_size = (__u16)hash;
	index = (__u16)(hash >> ((layout->name_index - layout->code_size) * 8 & 63));
	out->holder = hotspot_peek(memory, out->pool + layout->holder);
	out->class_name = hotspot_peek(memory, out->holder + layout->class_name);
	out->name = hotspot_peek(memory, out->pool + layout->pool_size + index * sizeof(__u64));

	hash = hotspot_mix(hotspot_mix(out->code_size, out->class_name), out->name);
	hash = hotspot_mix(hash, hotspot_peek(memory, out->class_name) & layout->symbol_mask);
	hash = hotspot_mix(hash, hotspot_peek(memory, out->name) & layout->symbol_mask);
	out->tag = hotspot_tag(hotspot_mix(hash, out->const_method));
	return out->class_name && out->name && !(address >> HOTSPOT_INDEX_SHIFT);
}
