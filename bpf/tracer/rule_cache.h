/*
 * The rules that walks have used, shared by all CPUs. A key is a code address combined with the
 * process's `cache_key`. A value is a rule, and a word with the role in its upper half and the
 * module in its lower. Each set has two entries.
 *
 * A sample finds the CPU's caches cold, and would wait for memory once for each frame. So samples
 * also keep a process's rules together in one of the small `parts`, which is prefetched whole.
 */
#pragma once

#include "bpf/tracer/maps.h"

#define RULE_CACHE_BITS 13
#define RULE_CACHE_PARTS 32
#define RULE_CACHE_PART_BITS 8

struct cached_rule {
	__u64 check; /* a hash of the key and both values, to detect a torn read */
	__u64 rule;
	__u64 module; /* the role is in the upper half */
	__u64 padding;
};

/* One cache line. */
struct rule_set {
	struct cached_rule newer, older;
};

struct rule_cache {
	struct rule_set sets[1 << RULE_CACHE_BITS];
	struct rule_set parts[RULE_CACHE_PARTS][1 << RULE_CACHE_PART_BITS];
};

/* One value, so that a walk looks it up once. BPF_F_MMAPABLE aligns it to a page. */
ARRAY_MAP(rule_cache, BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE, 1, struct rule_cache);

static __always_inline __u64 cache_index(__u64 key, int bits)
{
	return (key * 0x9e3779b97f4a7c15ULL) >> (64 - bits);
}

static __always_inline struct rule_set *cache_part(struct rule_cache *cache, __u64 cache_key)
{
	return cache->parts[wrap(cache_key, RULE_CACHE_PARTS)];
}

static __always_inline __u64 cache_check(__u64 key, __u64 rule, __u64 module)
{
	return key + rule * 0xc2b2ae3d27d4eb4fULL + module * 0x165667b19e3779f9ULL;
}

static __always_inline bool cache_read(const volatile struct cached_rule *entry, __u64 key,
				       __u64 *rule, __u64 *module)
{
	*rule = entry->rule;
	*module = entry->module;
	return entry->check == cache_check(key, *rule, *module);
}

static __always_inline bool set_get(const struct rule_set *set, __u64 key, __u64 *rule,
				    __u64 *module)
{
	return cache_read(&set->newer, key, rule, module) ||
	       cache_read(&set->older, key, rule, module);
}

static __always_inline void set_put(volatile struct rule_set *set, __u64 key, __u64 rule,
				    __u64 module)
{
	if (pass_is_void())
		return;
	set->older.rule = set->newer.rule;
	set->older.module = set->newer.module;
	set->older.check = set->newer.check;
	set->newer.rule = rule;
	set->newer.module = module;
	set->newer.check = cache_check(key, rule, module);
}

/* A key's set among those that all processes share. Samples fall back on it. */
static __always_inline struct rule_set *cache_common_set(struct rule_cache *cache, __u64 key)
{
	return &cache->sets[cache_index(key, RULE_CACHE_BITS)];
}

/* The set that this entry program looks in first. */
static __always_inline struct rule_set *cache_first_set(struct rule_cache *cache, __u64 cache_key,
							__u64 key)
{
	return takes_samples ? cache_part(cache, cache_key) + cache_index(key, RULE_CACHE_PART_BITS)
			     : cache_common_set(cache, key);
}

static __always_inline bool cache_get(struct rule_cache *cache, __u64 cache_key, __u64 pc,
				      __u64 *rule, __u64 *module)
{
	return set_get(cache_first_set(cache, cache_key, cache_key ^ pc), cache_key ^ pc, rule,
		       module);
}

/*
 * Lets a runtime cache two words under a key in the rule cache, which a sample has prefetched. A
 * key is a hash of all that the words depend on. The process's `cache_key` only selects the part of
 * the cache, so the words survive a change of mappings. Any entry may be evicted.
 */
static __always_inline bool memo_get(__u64 cache_key, __u64 key, __u64 *first, __u64 *second)
{
	struct rule_cache *cache = array_at(&rule_cache, 0);

	if (!cache)
		return false;
	if (set_get(cache_first_set(cache, cache_key, key), key, first, second))
		return true;
	if (!takes_samples || !set_get(cache_common_set(cache, key), key, first, second))
		return false;
	set_put(cache_first_set(cache, cache_key, key), key, *first, *second);
	return true;
}

static __always_inline void memo_put(__u64 key, __u64 first, __u64 second)
{
	struct rule_cache *cache = array_at(&rule_cache, 0);

	if (cache)
		set_put(cache_common_set(cache, key), key, first, second);
}
