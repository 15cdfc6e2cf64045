/*
 * The rules that walks have used, shared by all CPUs. A key is a code address combined with the
 * process's `cache_key`, and a value is a rule and a word with the role above the module.
 */
#pragma once

#include "maps.h"

static __always_inline volatile struct cached_rule *cache_set(struct rule_cache *cache, __u64 key)
{
	return cache->sets[(key * 0x9e3779b97f4a7c15ULL) >> (64 - RULE_CACHE_BITS)];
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

static __always_inline bool cache_get(struct rule_cache *cache, __u64 key, __u64 *rule,
				      __u64 *module)
{
	const volatile struct cached_rule *set = cache_set(cache, key);

	return cache_read(&set[0], key, rule, module) || cache_read(&set[1], key, rule, module);
}

static __always_inline void cache_put(__u64 key, __u64 rule, __u64 module)
{
	struct rule_cache *cache = array_at(&rule_cache, 0);
	volatile struct cached_rule *set;

	if (!cache)
		return;
	set = cache_set(cache, key);
	set[1].rule = set[0].rule;
	set[1].module = set[0].module;
	set[1].check = set[0].check;
	set[0].rule = rule;
	set[0].module = module;
	set[0].check = cache_check(key, rule, module);
}
