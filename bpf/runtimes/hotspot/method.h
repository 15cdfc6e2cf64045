/*
 * From a Method to its names and its tag, for both BPF and the worker. This follows
 * src/hotspot/share/oops/constMethod.hpp in OpenJDK. Its user defines the function that is
 * only declared here.
 */
#pragma once

#include "bpf/runtimes/hotspot/peek.h"

#define HOTSPOT_PIECE_WORDS 8
#define HOTSPOT_MAX_PIECES 64

struct hotspot_method {
	__u64 const_method, pool, holder;
	__u64 texts[HOTSPOT_TEXTS]; /* Symbols, or 0 */
	__u64 tables, tables_size;  /* after the bytecode, starting with the lines */
	__u64 hash, piece[HOTSPOT_PIECE_WORDS];
	__u32 code_size;
	__u32 tag;
	struct hotspot_method_head head; /* from hotspot_measure_method() */
};

/* Hashes all the pieces of the tables. */
static void hotspot_hash_tables(const void *memory, struct hotspot_method *method);

/* Clears `piece`, and returns how many bytes of the tables belong in it. 0 is their end. */
WALK_INLINE __u64 hotspot_open_piece(struct hotspot_method *method, __u64 offset)
{
	__u64 left = method->tables_size - offset;

	__builtin_memset(method->piece, 0, sizeof(method->piece));
	if (offset >= method->tables_size)
		return 0;
	return left < sizeof(method->piece) ? left : sizeof(method->piece);
}

WALK_INLINE void hotspot_hash_piece(struct hotspot_method *method)
{
	for (int i = 0; i < HOTSPOT_PIECE_WORDS; i++)
		method->hash = tag_mix(method->hash, method->piece[i]);
}

WALK_INLINE __u64 hotspot_hash_symbol(const void *memory,
				      const struct hotspot_method_layout *layout, __u64 hash,
				      __u64 symbol)
{
	return tag_mix(tag_mix(hash, symbol), hotspot_peek(memory, symbol) & layout->symbol_mask);
}

WALK_INLINE __u64 hotspot_pool_entry(const void *memory, const struct hotspot_method_layout *layout,
				     __u64 pool, __u16 index)
{
	return hotspot_peek(memory, pool + layout->pool_size + index * sizeof(__u64));
}

/*
 * A class that is loaded in the place of an unloaded one can have all the same addresses. But each
 * Symbol starts with a random hash, so the tag covers those of the names and the file. It also
 * covers the lines, which may be all that has changed.
 */
WALK_INLINE bool hotspot_read_method(const void *memory, const struct hotspot_method_layout *layout,
				     __u64 address, struct hotspot_method *out)
{
	__u64 word, end;
	__u16 index;

	out->const_method = hotspot_peek(memory, address + layout->const_method);
	out->pool = hotspot_peek(memory, out->const_method + layout->pool);
	out->holder = hotspot_peek(memory, out->pool + layout->holder);
	out->texts[HOTSPOT_CLASS] = hotspot_peek(memory, out->holder + layout->class_name);
	/* The name's index is in the same word as the size. */
	word = hotspot_peek(memory, out->const_method + layout->code_size);
	out->code_size = (__u16)word;
	index = word >> ((layout->name_index - layout->code_size) * 8 & 63);
	out->texts[HOTSPOT_NAME] = hotspot_pool_entry(memory, layout, out->pool, index);
	if (!out->texts[HOTSPOT_CLASS] || !out->texts[HOTSPOT_NAME] ||
	    address >> HOTSPOT_INDEX_SHIFT)
		return false;
	index = hotspot_peek(memory, (layout->file_is_in_pool ? out->pool : out->holder) +
					     layout->file_index);
	/* An intrinsic of method handles has a tiny pool of its own, but its class's index. */
	if (index >= (__u32)hotspot_peek(memory, out->pool + layout->pool_length))
		index = 0;
	out->texts[HOTSPOT_FILE] = index ? hotspot_pool_entry(memory, layout, out->pool, index) : 0;
	out->tables = out->const_method + layout->const_method_size + out->code_size;
	end = out->const_method +
	      (__u32)hotspot_peek(memory, out->const_method + layout->words) * sizeof(__u64);
	out->tables_size = end > out->tables ? end - out->tables : 0;

	out->hash = hotspot_hash_symbol(memory, layout, out->tables, out->texts[HOTSPOT_CLASS]);
	out->hash = hotspot_hash_symbol(memory, layout, out->hash, out->texts[HOTSPOT_NAME]);
	if (out->texts[HOTSPOT_FILE])
		out->hash =
			hotspot_hash_symbol(memory, layout, out->hash, out->texts[HOTSPOT_FILE]);
	hotspot_hash_tables(memory, out);
	out->tag = hotspot_tag(tag_mix(out->hash, out->const_method));
	return true;
}

/* Fills the `head` of a method that has been read. Returns false if a text is out of reach. */
WALK_INLINE bool hotspot_measure_method(const void *memory,
					const struct hotspot_method_layout *layout,
					struct hotspot_method *method)
{
	__u64 size =
		method->tables_size < HOTSPOT_MAX_LINES ? method->tables_size : HOTSPOT_MAX_LINES;

	method->head.code_size = method->code_size;
	method->head.lines_size =
		size *
		(hotspot_peek(memory, method->const_method + layout->flags) & HOTSPOT_HAS_LINES);
	for (int i = 0; i < HOTSPOT_TEXTS; i++) {
		__u64 word = method->texts[i] ? hotspot_peek(memory, method->texts[i]) : 0;

		if (method->texts[i] && !word)
			return false;
		method->head.lengths[i] = word >> (layout->symbol_length * 8 & 63);
	}
	return true;
}
