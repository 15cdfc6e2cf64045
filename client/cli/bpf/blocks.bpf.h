/* Adds allocations to the totals, and with --live takes each off again when it is freed. */
#pragma once

#include "client/cli/bpf/alloc.h"
#include "client/cli/bpf/totals.bpf.h"

struct block_key {
	struct process_key process;
	__u64 address;
};

struct block {
	struct total_key key;
	__s64 parts;
	__s64 bytes;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_LIVE_BLOCKS);
	__type(key, struct block_key);
	__type(value, struct block);
} blocks SEC(".maps");

const volatile _Bool tracks_live;
__u64 untracked; /* blocks for which there was no room */

static __always_inline void forget_block(const struct block_key *key)
{
	struct block *block = bpf_map_lookup_elem(&blocks, key);
	struct total *total;
	__s64 parts, bytes;

	if (!block)
		return;
	total = bpf_map_lookup_elem(&totals, &block->key);
	parts = block->parts;
	bytes = block->bytes;
	if (bpf_map_delete_elem(&blocks, key) || !total)
		return;
	total_add(total, LIVE_OBJECTS, -parts);
	total_add(total, LIVE_BYTES, -bytes);
}

static __always_inline void count_free(__u64 address)
{
	struct block_key key = {key_of(current_task()), address};

	if (tracks_live)
		forget_block(&key);
}

static __always_inline void count_allocation(long id, __u64 address, __u64 size, __u64 weight)
{
	struct block_key key = {key_of(current_task()), address};
	struct block block = {
		.parts = size ? weight * OBJECT_PARTS / size : OBJECT_PARTS,
		.bytes = weight,
	};
	struct total *total;

	total_key_of_current(&block.key, id);
	total = total_for_sample(&block.key);
	if (!total)
		return;
	total_add(total, ALLOC_OBJECTS, block.parts);
	total_add(total, ALLOC_BYTES, block.bytes);
	if (!tracks_live)
		return;
	/* An earlier block at this address is gone, whether or not that was reported. */
	forget_block(&key);
	if (bpf_map_update_elem(&blocks, &key, &block, BPF_NOEXIST)) {
		__sync_fetch_and_add(&untracked, 1);
		return;
	}
	total_add(total, LIVE_OBJECTS, block.parts);
	total_add(total, LIVE_BYTES, block.bytes);
}
