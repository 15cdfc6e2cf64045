/*
 * From a pc in compiled code to the methods that were inlined there, for both BPF and the worker.
 *
 * An nmethod has a sorted table of PcDescs, each with the offset of a scope. A scope is its
 * caller's offset, an index into the nmethod's metadata, and a bytecode index plus one. This
 * follows pcDesc.hpp, scopeDesc.hpp and nmethod.hpp in OpenJDK's src/hotspot/share/code/.
 *
 * By default only safepoints and calls that may reach one have a PcDesc. At any other pc, only the
 * nmethod's own method is known. The next PcDesc is a guess at what was inlined there.
 * With DebugNonSafepoints each PcDesc stands for the code since the one before, though calls of
 * intrinsics are still often left out. See NonSafepointEmitter in opto/output.cpp.
 */
#pragma once

#include "bpf/runtimes/hotspot/method.h"

#define HOTSPOT_MAX_PC_BITS 20 /* of the number of PcDescs */

/* A cursor over the scopes at one pc, from the innermost. */
struct hotspot_scopes {
	__u64 data, metadata;
	__u64 next;	/* the offset of the next scope, or 0 */
	__u64 position; /* as the `ip` of an interpreted frame */
	__u32 is_guess; /* the PcDesc is another pc's, and `position` is in an inlined method */
};

/* Gives 0 for a field that this version lacks. */
WALK_INLINE __u64 hotspot_peek_field(const void *memory, __u64 base, struct hotspot_field field)
{
	__u64 half = field.size * 4 & 63;

	return hotspot_peek(memory, base + field.offset) & ~(~0ULL << half << half);
}

/* A field of an nmethod that is either an address or an offset from `base`. */
WALK_INLINE __u64 hotspot_peek_address(const void *memory, __u64 nmethod,
				       struct hotspot_field field, __u64 base)
{
	return hotspot_peek_field(memory, nmethod, field) + hotspot_base_of(field, base);
}

/* The address of the first PcDesc at or after `offset`, or 0. Each describes the code before it. */
WALK_INLINE __u64 hotspot_find_pc(const void *memory, const struct hotspot_scope_layout *layout,
				  __u64 first, __u64 end, __s64 offset)
{
	__u64 size = layout->pc_size, count = size ? (__u32)(end - first) / size : 0;

	for (int i = 0; i < HOTSPOT_MAX_PC_BITS && count; i++) {
		__s64 found =
			(__s32)hotspot_peek(memory, first + count / 2 * size + layout->pc_offset);
		__u64 is_before = found - offset;

		/* Else clang makes branches, and Linux 6.1 verifies each path through the search.
		 */
		make_opaque(is_before);
		is_before >>= 63;
		make_opaque(is_before);
		first += is_before * (count / 2 + 1) * size;
		count = (count - is_before) / 2;
	}
	return !count && first < end ? first : 0;
}

/* Takes the `ip` of a compiled frame. Without a `next` scope, `position` is the only one. */
WALK_INLINE void hotspot_open_scopes(const void *memory, const struct hotspot_vm *vm, __u64 ip,
				     bool is_return, struct hotspot_scopes *out)
{
	const struct hotspot_scope_layout *layout = &vm->scope;
	__u64 nmethod = hotspot_nmethod_of(vm, ip), tables, found;
	__u32 offset = (__u32)ip, by_range = layout->describes_all_code & !is_return;

	out->next = 0;
	out->is_guess = false;
	out->position = hotspot_position(hotspot_peek_field(memory, nmethod, layout->method),
					 offset == HOTSPOT_PROLOGUE ? 0 : HOTSPOT_NO_INDEX);
	if (offset == HOTSPOT_PROLOGUE || offset == HOTSPOT_EPILOGUE)
		return;
	tables = hotspot_peek_address(memory, nmethod, layout->tables, nmethod);
	out->data = hotspot_peek_address(memory, nmethod, layout->scopes, tables);
	out->metadata = hotspot_peek_address(memory, nmethod, layout->metadata, nmethod) +
			hotspot_peek_field(memory, nmethod, layout->metadata_offset);
	found = hotspot_find_pc(memory, layout,
				tables + hotspot_peek_field(memory, nmethod, layout->pcs),
				tables + hotspot_peek_field(memory, nmethod, layout->pcs_end),
				(__s64)offset + by_range);
	out->next = (__u32)hotspot_peek(memory, found + layout->pc_scope);
	out->is_guess = out->next && !by_range &&
			(__u32)hotspot_peek(memory, found + layout->pc_offset) != offset;
}

/* Moves `position` to the next scope, if there is one. Returns false if the tables are bad. */
WALK_INLINE bool hotspot_next_scope(const void *memory, const struct hotspot_scope_layout *layout,
				    struct hotspot_scopes *scopes)
{
	__u64 at = scopes->data + scopes->next;
	__u32 method, index;

	if (!scopes->next)
		return true;
	scopes->next = hotspot_decode_number(layout, hotspot_peek(memory, at), &at);
	method = hotspot_decode_number(layout, hotspot_peek(memory, at), &at);
	index = hotspot_decode_number(layout, hotspot_peek(memory, at), &at);
	/* 0 is the method's entry, and negative numbers stand for its ways out. */
	index -= index != 0;
	if (scopes->is_guess && !scopes->next) {
		scopes->is_guess = false;
		index = HOTSPOT_NO_INDEX;
	}
	scopes->position = hotspot_position(
		hotspot_peek(memory, scopes->metadata + (method - 1) * sizeof(__u64)),
		index < HOTSPOT_NO_INDEX ? index : HOTSPOT_NO_INDEX);
	return method;
}
