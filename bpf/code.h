/* From a pc to its rule: the rule cache, and behind it the process's mappings and their tables. */
#pragma once

#include "maps.h"

struct table_source {
	void *chunk;
	__u64 base;
};

static __always_inline bool arena_open(struct table_source *source, __u32 place)
{
	source->chunk = array_at(&arena, place >> ARENA_OFFSET_BITS);
	source->base = (__u64)(place & ((1 << ARENA_OFFSET_BITS) - 1)) * ARENA_UNIT;
	return source->chunk;
}

static __always_inline const void *table_load(const struct table_source *source, __u64 offset,
					      __u32 size)
{
	__u64 at = source->base + offset;
	struct arena_block *block = array_at(source->chunk, at / ARENA_BLOCK_SIZE);

	return block ? &block->bytes[at & (ARENA_BLOCK_SIZE - size)] : NULL;
}

#include "table_search.h"

WALK_FUNCTION int search_table(struct scratch *work, __u32 place, __u64 address)
{
	struct table_source source;

	if (work)
		work->walk.rule_bits =
			arena_open(&source, place) ? table_search(&source, address) : 0;
	return 0;
}

/* Copies the mapping that holds `address`. Returns whether there is one. */
WALK_FUNCTION int find_mapping(const struct process_entry *process, __u64 address,
			       struct mapping *out)
{
	const struct mapping *mapping;
	struct table_source list;
	__u64 first = 0, left;

	if (!process || !out || !process->mapping_count || !arena_open(&list, process->mappings))
		return false;
	/* Masks in place of branches, as in table_rows_up_to(). */
	left = process->mapping_count;
	for (int step = 0; step < MAPPINGS_MAX_BITS && left > 1; step++) {
		__u64 half = left >> 1, above;

		mapping = table_load(&list, (first + half) * sizeof(*mapping), sizeof(*mapping));
		if (!mapping)
			return false;
		above = address - mapping->start;
		barrier_var(above);
		first += half & ~(__u64)((__s64)above >> 63);
		left -= half;
	}
	mapping = table_load(&list, first * sizeof(*mapping), sizeof(*mapping));
	if (!mapping || (address - mapping->start) / WALK_PAGE_SIZE >= mapping->pages)
		return false;
	*out = *mapping;
	return true;
}

/* Copies a process's entry. Returns whether it has one, which may be out of date. */
static __always_inline bool find_process(const struct task_struct *task, __u32 pid,
					 struct process_entry *out)
{
	const struct process_entry *entry = bpf_map_lookup_elem(&processes, &pid);

	if (!entry)
		return false;
	*out = *entry;
	barrier();
	return out->check == process_entry_check(out, pid) &&
	       task->group_leader->start_time <= out->known_ns;
}

static __always_inline bool is_up_to_date(const struct process_entry *process, __u32 pid)
{
	const struct activity *now = array_at(&activity, pid % ACTIVITY_SLOTS);

	return now && process->epoch == now->epoch;
}

WALK_FUNCTION int find_role(__u32 module, __u64 address)
{
	const struct attachment *attachment = bpf_map_lookup_elem(&attachments, &module);

	return attachment ? (int)runtime_role_at(&attachment->facts, address) : 0;
}

static __always_inline struct cached_rule *cache_entry(__u64 key)
{
	return array_at(&rule_cache, (key * 0x9e3779b97f4a7c15ULL) >> (64 - RULE_CACHE_BITS));
}

static __always_inline __u64 cache_check(__u64 key, __u64 rule, __u64 module)
{
	return key + rule * 0xc2b2ae3d27d4eb4fULL + module * 0x165667b19e3779f9ULL;
}

WALK_FUNCTION int find_uncached(struct scratch *work, __u64 pc)
{
	struct mapping mapping = {};
	struct cached_rule *entry;
	struct walk *walk;
	__u64 key;

	if (!work)
		return 0;
	walk = &work->walk;
	walk->module = 0;
	walk->role = 0;
	walk->rule_bits = 0;
	if (!find_mapping(&work->process, pc, &mapping)) {
		/* mremap() moves code without a record, so the daemon looks at /proc once. */
		bool certain =
			(work->process.flags & PROCESS_SETTLED) || (walk->flags & FRAME_GUESSED);

		walk->end = certain ? STACKD_END_NO_MAPPING : WALK_NEEDS_CODE;
		return 0;
	}
	walk->module = mapping.module;
	if (mapping.state == MAPPING_TABLE) {
		search_table(work, mapping.table, pc - mapping.bias);
	} else if (mapping.state != MAPPING_NO_TABLE && mapping.state != MAPPING_ANONYMOUS) {
		walk->end = mapping.state == MAPPING_PENDING ? WALK_NEEDS_CODE : mapping.state;
		return 0;
	}

	if (work->process.runtimes[0])
		walk->role = find_role(mapping.module, pc - mapping.bias);

	key = work->process.cache_key ^ pc;
	entry = cache_entry(key);
	if (entry) {
		__u64 module = (__u64)walk->role << 32 | walk->module;

		entry->rule = walk->rule_bits;
		entry->module = module;
		entry->check = cache_check(key, walk->rule_bits, module);
	}
	return 0;
}

static __always_inline void walk_find(struct walk *walk, __u64 pc)
{
	struct scratch *work = (struct scratch *)walk;
	__u64 key = work->process.cache_key ^ pc;
	const volatile struct cached_rule *entry = cache_entry(key);

	if (entry) {
		__u64 rule = entry->rule, module = entry->module;

		if (entry->check == cache_check(key, rule, module)) {
			walk->rule_bits = rule;
			walk->module = module;
			walk->role = module >> 32;
			return;
		}
	}
	find_uncached(work, pc);
}
