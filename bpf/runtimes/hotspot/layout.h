/*
 * What BPF and the worker share about HotSpot. See src/hotspot/share/code/ in OpenJDK.
 *
 * All generated code is in the code cache: a few heaps of blobs, each heap with a map from its
 * segments to the start of their blob. A blob is the interpreter, a stub, or an nmethod, which is a
 * compiled method.
 *
 *	interpreted	linked by frame pointer; the frame holds the Method and a bytecode pointer
 *	compiled	the blob gives the frame's size, and its tables the methods at each pc
 *	stubs		either of the two, or no frame at all
 */
#pragma once

#include "bpf/abi/arch.h"
#include "bpf/abi/capture.h"

#include ARCH_FILE(entry.h)

#define HOTSPOT_ROLE_CODE 1

#define HOTSPOT_MAX_HEAPS 4
#define HOTSPOT_USUAL_ENTRIES 4 /* of methods: plain and native, and each of them synchronized */
#define HOTSPOT_METHOD_ENTRIES 6

/* Every field of a blob lies within this many bytes of the start of its heap block. */
#define HOTSPOT_BLOCK_VIEW 384

/* What the code takes for granted. The worker refuses a VM whose tables say otherwise. */
#define HOTSPOT_SENDER_SP_INDEX 1 /* in words below an interpreted frame's pointer */
#define HOTSPOT_LAST_SP_INDEX 2
#define HOTSPOT_HAS_LINES 1    /* in the flags of a ConstMethod */
#define HOTSPOT_ENTRY_PARENT 8 /* the first field of a ContinuationEntry */

/* A field of a structure. One that this version lacks has no size. */
struct hotspot_field {
	__u16 offset;
	__u16 size;
};

struct hotspot_range {
	__u64 start, size;
};

struct hotspot_heap {
	struct hotspot_range range;
	__u64 segment_map;
};

/* The offsets count from the heap block. Some addresses are offsets in later versions. */
struct hotspot_blob_layout {
	struct hotspot_field used, name, size, header_size, frame_size, frame_complete, code;
	struct hotspot_field compile_id, verified_entry, osr_entry, stubs;
	struct hotspot_field deopt_handler, deopt_mh_handler, original_pc;
	__u16 block_size; /* the blob follows */
	__u16 plain_size, nmethod_size;
	__u16 segment_shift;
};

struct hotspot_method_layout {
	__u64 symbol_mask; /* the bits of a Symbol's first word that never change */
	__u16 const_method, pool, words, code_size, name_index, holder, class_name;
	__u16 file_index, file_is_in_pool;  /* else it is in the holder */
	__u16 const_method_size, pool_size; /* the bytecode and the pool's entries follow */
	__u16 pool_length, flags, symbol_length, symbol_body;
};

/* Where an nmethod says what is inlined at each pc. The offsets count from the nmethod. */
struct hotspot_scope_layout {
	struct hotspot_field method, metadata, metadata_offset;
	struct hotspot_field tables, pcs, pcs_end,
		scopes;			    /* the last three may count from the first */
	__u16 pc_size, pc_offset, pc_scope; /* of a PcDesc */
	__u16 excluded_bytes;	  /* 1 where no byte of a compressed number is zero, else 0 */
	__u16 describes_all_code; /* and not only calls and safepoints */
};

/* The garbage collectors that move objects while Java code runs. See references.h. */
enum hotspot_collector {
	HOTSPOT_STOPS_THE_WORLD,
	HOTSPOT_SHENANDOAH,
	HOTSPOT_ZGC,
	HOTSPOT_OLDER_ZGC, /* without generations */
};

/* The first fields are as in struct hotspot_roots. Those with an `x_` are for the older ZGC. */
struct hotspot_zgc_layout {
	__u32 young, old, young_mask, old_mask, offset_mask, offset_limit;
	__u32 x_heap, x_stale_mask, x_offset_mask;
	__u16 x_forwardings;			 /* in its heap */
	__u16 shift, length, entries, x_entries; /* in a page's table of moved objects */
};

/* Where a virtual thread keeps the frames that it has not needed since it last ran. */
struct hotspot_chunk_layout {
	__u64 barrier;	    /* the return address that replaces those frames; 0 if unknown */
	__u64 entry_return; /* where the return address into the carrier's frames is kept */
	__u64 oop_base;
	__u16 oop_shift, oop_size; /* no size if references can't be followed */
	__u16 collector;
	__u16 tail, parent, sp, bottom, stack;
};

/*
 * The way to all that differs between two processes of one libjvm. The first fields are the offsets
 * of variables in the library, or 0 for those that it lacks.
 */
struct hotspot_roots {
	__u32 heaps, cache_low, cache_high, interpreter, call_stub_return;
	__u32 stubs, describes_all_code;
	__u32 barrier, entry_return, oop_base, oop_shift, compressed_oops, zgc, shenandoah;
	__u32 tail, parent, sp, bottom, stack; /* these hold the offsets of a chunk's fields */
	__u16 array_length, array_data, queue_buffer, queue_end;
	__u16 heap_memory, heap_map, heap_shift, space_low, space_high;
};

/* The `data` of the runtime info, once the inspector has prepared it. */
struct hotspot_vm {
	struct hotspot_range library, code_cache, interpreter, method_entries;
	__u64 call_stub_return; /* of every call from native code into Java */
	struct hotspot_heap heaps[HOTSPOT_MAX_HEAPS];
	struct hotspot_entry entries[HOTSPOT_METHOD_ENTRIES];
	struct hotspot_blob_layout blob;
	struct hotspot_method_layout method;
	struct hotspot_chunk_layout chunk;
	struct hotspot_scope_layout scope;
	struct hotspot_roots roots;
	struct hotspot_zgc_layout zgc;
};

_Static_assert(sizeof(struct hotspot_vm) <= RUNTIME_DATA_SIZE, "the info fits");

/*
 * A frame's detail is a tag above its kind. Methods are unloaded and blobs are freed, so the tag
 * tells the objects at one address apart.
 */
enum hotspot_kind {
	HOTSPOT_INTERPRETED, /* `ip` is the bytecode's index above the Method; see method.h */
	HOTSPOT_COMPILED,    /* the blob's offset in the cache, above the pc's in its code */
	HOTSPOT_STUB,	     /* the address of its name, or its blob's */
};

#define HOTSPOT_KIND_BITS 2
#define HOTSPOT_TAG_MASK (FRAME_DETAIL_MAX >> HOTSPOT_KIND_BITS)

#define HOTSPOT_INDEX_SHIFT 48
#define HOTSPOT_NO_INDEX 0xffff

/* In place of a pc: compiled code that has not built its frame yet, or has removed it. */
#define HOTSPOT_PROLOGUE 0
#define HOTSPOT_EPILOGUE 0xffffffff

/*
 * A piece of a key's content, which follows. The content depends on the key:
 *
 *	a method		a head, the texts without NULs, and the table of lines
 *	a compiled frame	its scopes, the innermost first
 *	a stub's frame		its name, with a NUL
 */
struct hotspot_symbol_record {
	__u64 key;
	__u32 offset, total;
};

enum hotspot_text {
	HOTSPOT_CLASS,
	HOTSPOT_NAME,
	HOTSPOT_FILE, /* a class need not have one */
	HOTSPOT_TEXTS,
};

/* In bytes. */
#define HOTSPOT_MAX_TEXT 1024 /* anything longer is cut */
#define HOTSPOT_MAX_LINES 65536
#define HOTSPOT_MAX_STUB_NAME 256

struct hotspot_method_head {
	__u16 lengths[HOTSPOT_TEXTS]; /* before they were cut */
	__u16 code_size;
	__u32 lines_size;
};

/* The compilers stop at about 15 levels, but method handles don't count towards that. */
#define HOTSPOT_MAX_SCOPES 128

/* A place in a method, as the `ip` and the tag of an interpreted frame. */
struct hotspot_scope {
	__u64 position;
	__u32 tag;
	__u32 is_guessed; /* see scopes.h */
};

WALK_INLINE __u64 hotspot_position(__u64 method, __u64 index)
{
	return index << HOTSPOT_INDEX_SHIFT | method;
}

WALK_INLINE __u64 hotspot_method_at(__u64 position)
{
	return position & ((1ULL << HOTSPOT_INDEX_SHIFT) - 1);
}

WALK_INLINE __u64 hotspot_nmethod_of(const struct hotspot_vm *vm, __u64 ip)
{
	return vm->code_cache.start + (ip >> 32);
}

WALK_INLINE __u32 hotspot_kind_of(__u32 flags)
{
	return frame_detail(flags) & ((1 << HOTSPOT_KIND_BITS) - 1);
}

WALK_INLINE __u32 hotspot_tag_of(__u32 flags)
{
	return frame_detail(flags) >> HOTSPOT_KIND_BITS;
}

WALK_INLINE __u64 hotspot_method_key(__u64 position, __u64 tag)
{
	return tag_mix(tag_mix(0, hotspot_method_at(position)), tag);
}

/* For a frame that is not interpreted. */
WALK_INLINE __u64 hotspot_frame_key(__u64 ip, __u32 flags)
{
	return tag_mix(tag_mix(RUNTIME_NUMBER_hotspot, ip), flags & ~FRAME_GUESSED);
}

/* What to add to a field that holds an address, which some versions keep as an offset from `base`.
 */
WALK_INLINE __u64 hotspot_base_of(struct hotspot_field field, __u64 base)
{
	/* Without a branch: only the size of a whole word has this bit. */
	return base & ((__u64)(field.size >> 3) - 1);
}

#define HOTSPOT_MAX_NUMBER 5 /* bytes */
#define HOTSPOT_FIRST_HIGH_BYTE 192

/*
 * Decodes the number at the start of `bytes`, and adds its size to `at`. See
 * src/hotspot/share/utilities/unsigned5.hpp.
 */
WALK_INLINE __u32 hotspot_decode_number(const struct hotspot_scope_layout *layout, __u64 bytes,
					__u64 *at)
{
	__u32 sum = 0;

	for (int i = 0; i < HOTSPOT_MAX_NUMBER; i++, bytes >>= 8) {
		sum += ((__u32)(__u8)bytes - layout->excluded_bytes) << (6 * i);
		++*at;
		if ((__u8)bytes < HOTSPOT_FIRST_HIGH_BYTE)
			break;
	}
	return sum;
}

WALK_INLINE bool hotspot_holds(const struct hotspot_range *range, __u64 address)
{
	return address - range->start < range->size;
}

WALK_INLINE __u32 hotspot_tag(__u64 hash)
{
	return (hash >> 40) & HOTSPOT_TAG_MASK;
}

/* `name` is the first word of a stub's name. */
WALK_INLINE __u32 hotspot_stub_tag(__u64 name)
{
	return hotspot_tag(tag_mix(0, name));
}
