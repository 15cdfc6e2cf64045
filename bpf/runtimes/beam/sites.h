/*
 * Finds the function and line of an address, as erts_lookup_function_info() in beam_ranges.c does.
 *
 * That takes a dozen reads, so the results are cached. But code is purged and loaded at the same
 * address without a system call, and the emulator counts neither. So the cache holds only where the
 * line and the file are, and each walk checks that the module is still the same.
 */
#pragma once

#include "bpf/runtimes/beam/work.h"
#include "bpf/runtimes/core/search.h"
#include "bpf/tracer/window.h"

#include ARCH_FILE(code.h)

#define BEAM_SITES 8192
#define BEAM_PREFETCHED_WORDS 64
#define BEAM_SITE_WORDS (sizeof(struct beam_site) / sizeof(__u64))

#define BEAM_MAX_TABLE_BITS 22

/* From beam_code.h: the part of a module's header with its tables' addresses and sizes. */
#define BEAM_HEADER_WORDS 10
#define BEAM_MD5_BEFORE_FUNCTIONS 16

struct beam_lines {
	__u64 files, location_size, locations;
	__u64 functions[];
};

/* BPF_F_MMAPABLE aligns it, so that a site is one cache line. */
ARRAY_MAP(beam_sites, BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE, BEAM_SITES, struct beam_site);

/* Of `count` entries of `size` bytes, the last that starts with a word up to the address. */
GLOBAL_SUBPROG __u64 beam_bisect(struct beam_work *work, __u64 table, __u64 count, __u64 size)
{
	if (!work)
		return 0;
#pragma clang loop unroll(disable)
	for (int step = 0; step < BEAM_MAX_TABLE_BITS && count > 1; step++) {
		__u64 half = count >> 1;
		__u64 above = work->address - beam_word(work, table + half * size);

		make_opaque(above);
		table += half * size & ~(__u64)((__s64)above >> 63);
		count -= half;
	}
	return table;
}

static __always_inline __u64 beam_active_ranges(struct beam_work *work)
{
	return work->ranges +
	       beam_number(work, work->code_index, sizeof(__u32)) * sizeof(struct beam_ranges);
}

/*
 * A number that changes when the site may have. Free memory is used from its start, so code that
 * replaces a module's also overwrites its header. If that is as before, so is the place of the
 * code's MD5. An address outside any function may come to be in one at any load.
 */
GLOBAL_SUBPROG __u64 beam_witness(struct beam_work *work, struct beam_memory *memory)
{
	struct beam_digest *known;
	__u64 digest;

	if (!work || !memory)
		return 0;
	if (!work->site.header) {
		__u64 ranges = beam_active_ranges(work);

		digest = tag_mix(ranges, beam_word(work, ranges));
		return tag_mix(digest,
			       beam_word(work, ranges + offsetof(struct beam_ranges, count)));
	}
	known = beam_digest_of(memory, work->site.header);
	if (known->address == work->site.header && known->start == work->site.md5)
		return known->digest;
	if (!read_user(&digest, sizeof(digest), work->site.header + work->site.md5) ||
	    !read_user(memory->code, BEAM_HEADER_WORDS * sizeof(__u64), work->site.header)) {
		work->has_failed = true;
		return 0;
	}
	for (int i = 0; i < BEAM_HEADER_WORDS; i++)
		digest = tag_mix(digest, memory->code[i]);
	*known = (struct beam_digest){
		.address = work->site.header, .digest = digest, .start = work->site.md5};
	return digest;
}

/*
 * Code is mapped twice, side by side, and written through the other mapping. Only there is all of
 * a module resident. Sets the distance to it, if there is one.
 */
static __always_inline void beam_find_alias(const struct scratch *scratch, struct beam_work *work)
{
	struct search *search = lane_search(scratch);
	__u64 address = work->address & ~(sizeof(__u64) - 1), size, word;

	work->code_start = address & ~(WALK_PAGE_SIZE - 1ULL);
	if (!search)
		return;
	vma_cursor_reset(&search->vma);
	if (!vma_find_code(&search->vma, address))
		return;
	work->code_start = search->vma.start;
	size = search->vma.last + 1 - search->vma.start;
	word = search->vma.file ? read_user_word(address) : 0;
	if (word && read_user_word(address - size) == word)
		work->site.alias = -size;
	else if (word && read_user_word(address + size) == word)
		work->site.alias = size;
}

static __always_inline void beam_find_line(struct beam_work *work, __u64 lines, __u64 function)
{
	struct beam_site *site = &work->site;
	__u64 starts = lines + offsetof(struct beam_lines, functions);
	__u64 first = beam_word(work, starts + function), entry;
	__u64 size = beam_word(work, starts + function + sizeof(__u64)) - first;

	entry = beam_bisect(work, first + site->alias, size / sizeof(__u64), sizeof(__u64));
	if (!size || beam_word(work, entry) > work->address)
		return;
	entry = (entry - site->alias - beam_word(work, starts)) / sizeof(__u64);
	site->files = beam_word(work, lines) + site->alias;
	site->location_size = beam_word(work, lines + offsetof(struct beam_lines, location_size));
	site->location = beam_word(work, lines + offsetof(struct beam_lines, locations)) +
			 site->alias + entry * site->location_size;
}

/* Tracing keeps pointers to functions' headers on the stack, which look like return addresses. */
static __always_inline bool beam_is_in_code(const struct beam_work *work, __u64 start, __u64 end)
{
	__u64 is_from_stack = work->wants / BEAM_FROM_STACK & 1;

	start += is_from_stack * BEAM_FUNCTION_CODE;
	return work->address - start < end - is_from_stack - start;
}

static __always_inline void beam_find_function(struct beam_work *work, const struct beam_info *info,
					       __u64 header)
{
	struct beam_site *site = &work->site;
	__u64 functions = header + info->header_functions, lines;
	__u64 count = beam_word(work, header);
	__u64 entry = beam_bisect(work, functions, count, sizeof(__u64));
	__u64 start = beam_word(work, entry);

	if (!beam_is_in_code(work, start, beam_word(work, entry + sizeof(__u64))))
		return;
	work->code_start = start;
	site->header = header;
	work->is_last = entry + sizeof(__u64) == functions + count * sizeof(__u64);
	site->mfa = start + site->alias + BEAM_FUNCTION_MFA;
	site->md5 = beam_word(work, functions - BEAM_MD5_BEFORE_FUNCTIONS) + site->alias - header;
	lines = beam_word(work, header + info->header_lines);
	if (lines)
		beam_find_line(work, lines + site->alias, entry - functions);
}

/* The header of the module that has the address, or 0. */
static __always_inline __u64 beam_find_module(struct beam_work *work)
{
	__u64 ranges = beam_active_ranges(work), start;
	__u64 entry = beam_bisect(work, beam_word(work, ranges),
				  beam_word(work, ranges + offsetof(struct beam_ranges, count)),
				  2 * sizeof(__u64));

	start = beam_word(work, entry);
	return work->address - start < beam_word(work, entry + sizeof(__u64)) - start ? start : 0;
}

static __always_inline __u64 beam_site_key(const struct beam_work *work, __u64 wants, __u64 address)
{
	return tag_mix(tag_mix(work->image, wants), address);
}

/* Has the processor fetch the sites of the stack's first return addresses, all at once. */
static __always_inline void beam_prefetch_sites(struct scratch *scratch,
						const struct beam_work *work)
{
	__u64 word;

	if (!takes_samples || !walk_read(&scratch->walk, work->cursor, &word))
		return;
#pragma clang loop unroll(disable)
	for (__u64 i = 0; i < BEAM_PREFETCHED_WORDS; i++) {
		__u64 address = work->cursor + i * sizeof(word), is_untagged;

		if (address >= work->end || !window_read(scratch, address, &word))
			break;
		is_untagged = (__s64)((word & BEAM_TAG_MASK) - 1) >> 63;
		make_opaque(is_untagged);
		word = beam_site_key(work, BEAM_FROM_STACK, word - 1) & is_untagged;
		prefetch(array_at(&beam_sites, wrap(word, BEAM_SITES)));
	}
}

static __always_inline __u64 beam_site_check(const struct beam_work *work)
{
	const __u64 *words = (const __u64 *)&work->site;
	__u64 check = beam_site_key(work, work->wants, work->address);

	for (__u64 i = 1; i < BEAM_SITE_WORDS; i++)
		check = tag_mix(check, words[i]);
	return check;
}

/* Sets `site` for `address` and `wants`, unless it sets `has_failed`. */
static __always_inline void beam_find_site(const struct scratch *scratch, struct beam_work *work,
					   struct beam_memory *memory, const struct beam_info *info)
{
	struct beam_site *cached =
		array_at(&beam_sites, beam_site_key(work, work->wants, work->address) % BEAM_SITES);
	__u64 header;

	if (!cached)
		return;
	work->site = *cached;
	barrier();
	work->has_failed = false;
	if (work->site.check == beam_site_check(work) &&
	    beam_witness(work, memory) == work->site.witness)
		return;
	work->site = (struct beam_site){};
	work->has_failed = false;
	header = beam_find_module(work);
	if (header || (work->wants & BEAM_IN_C))
		beam_find_alias(scratch, work);
	if (header)
		beam_find_function(work, info, header + work->site.alias);
	barrier();
	if (work->wants & (work->site.header ? BEAM_IN_C | BEAM_INNERMOST : BEAM_IN_C))
		beam_analyse_code(work, memory);
	work->site.witness = beam_witness(work, memory);
	work->site.check = beam_site_check(work);
	if (!work->has_failed)
		*cached = work->site;
}
