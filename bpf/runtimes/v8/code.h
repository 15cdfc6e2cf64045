/*
 * From a pc to the Code object. A function's own pointer to its code is of no use, since a frame
 * goes on in the old code after that has changed. But instructions follow their header, so we
 * search backwards for one, and remember where it was. See src/objects/instruction-stream.h in V8.
 */
#pragma once

#include "bpf/runtimes/v8/heap.h"
#include "bpf/unwind/walk.h"

#include ARCH_FILE(frames.h)

#define V8_MAX_CODE_SIZE (1 << 20)

/* An entry has a check in the high bits, and below it the distance to the start. */
#define V8_START_BITS 24

/* Or this, with the time: a page that can't be read may be there again a moment later. */
#define V8_NO_START (1U << (V8_START_BITS - 1))
#define V8_JIFFIES_TO_RETRY 32

#define V8_STARTS 16384

ARRAY_MAP(v8_starts, BPF_MAP_TYPE_ARRAY, 0, V8_STARTS, __u64);

_Static_assert(sizeof(((struct collection *)0)->memory) >= WALK_PAGE_SIZE, "it holds a page");

struct v8_loop {
	struct v8_work *v8;
	struct collection *collection;
};

/* Stops with `code` set at a header, and else moves `start` down. */
LOOP_CALLBACK(v8_try_start, const struct v8_loop *loop)
{
	struct v8_work *v8 = loop->v8;
	__u64 *words = loop->collection->memory;
	__u64 header = v8->start - v8->layout.stream_header;
	__u64 page = header & ~(__u64)(WALK_PAGE_SIZE - 1);

	if (page != v8->page) {
		v8->page = page;
		if (!v8_spend(v8, 10 * V8_COST_OF_READ) || !read_user(words, WALK_PAGE_SIZE, page))
			return true;
	}
	if (v8_is_object(words[wrap(header / V8_WORD, WALK_PAGE_SIZE / V8_WORD)] | V8_OBJECT_TAG) &&
	    v8_spend(v8, V8_COST_OF_READ) &&
	    v8_load(v8, V8_VIEW_CODE, header + V8_OBJECT_TAG) == v8->layout.stream_type) {
		v8->code = header + V8_OBJECT_TAG;
		return true;
	}
	v8->start -= V8_CODE_ALIGNMENT;
	return false;
}

/* Goes from the header at `start` to the Code object, if its instructions hold the address. */
static __always_inline bool v8_load_code(struct v8_work *v8, __u64 address)
{
	v8->code = v8->start - v8->layout.stream_header + V8_OBJECT_TAG;
	if (v8_load(v8, V8_VIEW_CODE, v8->code) != v8->layout.stream_type)
		return false;
	if (v8->layout.stream_code) {
		v8->code = v8_word(v8, V8_VIEW_CODE, v8->layout.stream_code);
		if (v8_load(v8, V8_VIEW_CODE, v8->code) != v8->layout.code_type)
			return false;
	}
	v8->offset = address - v8->start;
	v8->code_kind = v8_half(v8, V8_VIEW_CODE, v8->layout.code_flags) & V8_CODE_KIND_MASK;
	return v8->offset < v8_half(v8, V8_VIEW_CODE, v8->layout.code_size);
}

/*
 * Sets `start`, `offset`, `code` and `code_kind`, and loads the code. Returns whether it is there.
 */
GLOBAL_SUBPROG int v8_find_code(struct v8_work *v8, struct collection *collection, __u64 address)
{
	struct v8_loop loop = {v8, collection};
	__u64 key, distance, *entry;
	__u64 none = V8_NO_START | bpf_jiffies64() / V8_JIFFIES_TO_RETRY % V8_NO_START;

	if (!v8 || !collection)
		return false;
	/* With the digest, an entry does not outlive the code. */
	key = tag_mix(tag_mix(v8->thread, address), walk_code_digest(address));
	entry = array_at(&v8_starts, key % V8_STARTS);
	if (!entry)
		return false;
	key = key >> V8_START_BITS << V8_START_BITS;
	distance = *(volatile __u64 *)entry ^ key;
	if (distance == none)
		return false;
	v8->start = address - distance;
	if (distance <= V8_MAX_CODE_SIZE && v8_load_code(v8, address))
		return true;

	v8->start = address & ~(__u64)(V8_CODE_ALIGNMENT - 1);
	v8->code = v8->page = 0;
	bpf_loop(V8_MAX_CODE_SIZE / V8_CODE_ALIGNMENT, v8_try_start, &loop, 0);
	if (v8->code && v8_load_code(v8, address)) {
		*entry = key | v8->offset;
		return true;
	}
	if (v8->budget > 0)
		*entry = key | none;
	return false;
}

static __always_inline bool v8_is_optimised(const struct v8_work *v8)
{
	return v8->code_kind > v8->layout.baseline_kind;
}

/* For optimised code: loads its DeoptimizationData, and identifies the function that it is of. */
GLOBAL_SUBPROG int v8_identify_owner(struct v8_work *v8)
{
	__u64 shared;

	if (!v8 ||
	    v8_load(v8, V8_VIEW_DATA, v8_word(v8, V8_VIEW_CODE, v8->layout.code_data)) ==
		    V8_NO_OBJECT ||
	    !v8_length(v8, V8_VIEW_DATA))
		return false;
	shared = v8_word(v8, V8_VIEW_DATA, v8->layout.data_shared);
	if (v8->layout.wrapper_type != V8_NO_TYPE &&
	    v8_load(v8, V8_VIEW_OTHER, shared) == v8->layout.wrapper_type)
		shared = v8_word(v8, V8_VIEW_OTHER, V8_WORD);
	return v8_identify(v8, shared);
}

/* The calls of the deoptimiser come last in optimised code, and have no source positions. */
static __always_inline bool v8_is_in_exits(const struct v8_work *v8, __u64 offset)
{
	return offset >= v8_integer(v8, V8_VIEW_DATA, v8->layout.data_exits);
}

static __always_inline bool v8_is_maglev_code(const struct v8_work *v8)
{
	return v8->code_kind == v8->layout.baseline_kind + 1U;
}

/* The table follows the instructions. */
static __always_inline void v8_find_safepoints(struct v8_work *v8)
{
	v8->safepoints_at = v8->start + v8_half(v8, V8_VIEW_CODE, v8->layout.code_size);
	v8->safepoints = v8_safepoints_of(
		&v8->layout, read_user_word(v8->safepoints_at + v8->layout.safepoints_length),
		v8_is_maglev_code(v8));
}

LOOP_CALLBACK_ON(v8_try_safepoint, struct v8_work *v8)
{
	const struct v8_safepoints *table = &v8->safepoints;
	__u64 entry = v8->safepoints_at + table->header_size + index * table->entry_size;
	__u64 mask = (1ULL << table->pc_size * 8 % 64) - 1;

	if (!v8_spend(v8, V8_COST_OF_READ))
		return true;
	if ((read_user_word(entry + table->pc_size + table->index_size) & mask) != v8->offset + 2)
		return false;
	v8->offset = (read_user_word(entry) & mask) - 1;
	return true;
}

/* TurboFan's entry for an exit ends with this. See GenerateDeoptimizationData() in V8. */
static __always_inline __u64 v8_return_offset_of_exit(const struct v8_work *v8)
{
	__u64 first = v8_integer(v8, V8_VIEW_DATA, v8->layout.data_exits);
	__u64 entry = v8->layout.data_exits + V8_EXITS_HEADER +
		      (v8->offset + 1 - first) / V8_EXIT_CODE_SIZE * V8_EXIT_SIZE;

	return v8_field(v8_word(v8, V8_VIEW_CODE, v8->layout.code_data),
			entry + V8_EXIT_SIZE - V8_WORD) >>
	       V8_SMALL_INTEGER_SHIFT;
}

/*
 * V8 makes the frames of deoptimised code return to a deoptimisation exit. Takes `offset` back to
 * the call.
 */
GLOBAL_SUBPROG int v8_undo_exit(struct v8_work *v8)
{
	if (!v8)
		return 0;
	v8_find_safepoints(v8);
	if (v8->safepoints.is_packed)
		v8->offset = v8_return_offset_of_exit(v8) - 1;
	bpf_loop(v8->safepoints.count, v8_try_safepoint, &v8, 0);
	return 0;
}
