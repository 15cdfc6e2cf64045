/*
 * Unwinds one frame of managed code. See layout.h for how the runtime describes that.
 *
 * Finding a pc's function takes some forty reads of the process, so what is found is cached, except
 * for code whose address may be used again: dynamic methods and collectible assemblies.
 */
#pragma once

#include "bpf/runtimes/core/steps.h"
#include "bpf/runtimes/dotnet/code.h"
#include "bpf/runtimes/dotnet/methods.h"
#include "bpf/tracer/code.h"

#define DOTNET_CACHE_SIZE 8192

/* A stub in a code heap has a small number in place of a header. */
#define DOTNET_LAST_STUB_KIND 0xff

/* An entry can tear, so its check covers both key and value. */
struct dotnet_cached_site {
	__u64 rule_bits, identity, check;
};

ARRAY_MAP(dotnet_sites, BPF_MAP_TYPE_ARRAY, 0, DOTNET_CACHE_SIZE, struct dotnet_cached_site);

enum dotnet_code {
	DOTNET_CODE_FOREIGN,
	DOTNET_CODE_STUB,
	DOTNET_CODE_MANAGED,
};

static __always_inline __u64 dotnet_site_key(const struct dotnet_work *work)
{
	return tag_mix(work->attachment_key, work->pc);
}

static __always_inline __u64 dotnet_site_check(const struct dotnet_work *work)
{
	return tag_mix(dotnet_site_key(work) + work->site.identity, work->site.rule_bits);
}

/* Interrupted pcs are not cached: they are too many, and differ in an epilogue. */
static __always_inline bool dotnet_cache_get(struct dotnet_work *work)
{
	const volatile struct dotnet_cached_site *entry;

	if (work->pc == work->address)
		return false;
	entry = array_at(&dotnet_sites, dotnet_site_key(work) % DOTNET_CACHE_SIZE);
	if (!entry)
		return false;
	work->site.rule_bits = entry->rule_bits;
	work->site.identity = entry->identity;
	return entry->check == dotnet_site_check(work) &&
	       dotnet_was_sent(work->attachment_key, work->site.identity, false);
}

GLOBAL_SUBPROG int dotnet_cache_put(const struct dotnet_work *work)
{
	struct dotnet_cached_site *entry;

	if (!work || work->pc == work->address || !work->is_lasting || !work->site.identity ||
	    work->site.rule.kind == RULE_NONE)
		return 0;
	entry = array_at(&dotnet_sites, dotnet_site_key(work) % DOTNET_CACHE_SIZE);
	if (entry)
		*entry = (struct dotnet_cached_site){work->site.rule_bits, work->site.identity,
						     dotnet_site_check(work)};
	return 0;
}

/*
 * Sets the table of functions, and the record's size. Returns whether the method has the address.
 */
static __always_inline bool dotnet_open_header(struct dotnet_work *work,
					       const struct dotnet_layout *layout, __u64 header)
{
	__u64 last;

	work->functions = header + layout->header_functions;
	work->high = read_user_number(header + layout->header_function_count, 4);
	work->base = work->record.start - read_user_number(work->functions, 4);
	last = work->functions + (work->high - 1) * sizeof(struct dotnet_function);
	work->record.size = work->base - work->record.start +
			    read_user_number(last + offsetof(struct dotnet_function, end), 4);
	return work->address - work->record.start < work->record.size;
}

static __always_inline enum dotnet_code dotnet_look_in_heap(struct collection *collection,
							    struct dotnet_work *work,
							    const struct dotnet_layout *layout)
{
	__u64 header;

	if (!dotnet_find_start(work, layout))
		return DOTNET_CODE_MANAGED;
	header = read_user_word(work->record.start - sizeof(header));
	/* No call returns to a stub. */
	if (header && header <= DOTNET_LAST_STUB_KIND && work->pc == work->address)
		return DOTNET_CODE_STUB;
	if (!header || !dotnet_open_header(work, layout, header))
		return DOTNET_CODE_MANAGED;
	if (dotnet_find_function(work))
		dotnet_find_rule(work);
	dotnet_read_method(work, layout, header);
	if (work->site.identity && ((work->record.kind == DOTNET_RECORD_METHOD &&
				     !dotnet_send_assembly(collection, work, layout)) ||
				    !dotnet_send_method(collection, work, layout)))
		work->site.identity = 0;
	return DOTNET_CODE_MANAGED;
}

static __always_inline enum dotnet_code dotnet_look_in_image(struct collection *collection,
							     struct dotnet_work *work,
							     const struct dotnet_layout *layout)
{
	work->module = read_user_word(work->section + layout->section_module);
	/* A composite image has the code of many assemblies, and is none of them. */
	if (!dotnet_read_assembly(work, layout) ||
	    work->record.image != read_user_word(work->section + layout->section_begin) ||
	    !dotnet_find_image_functions(work))
		return DOTNET_CODE_MANAGED;
	if (dotnet_send_assembly(collection, work, layout))
		work->site.identity =
			dotnet_assembly_identity(work->record.image, work->record.stamp);
	if (!dotnet_find_function(work))
		return work->pc == work->address ? DOTNET_CODE_STUB : DOTNET_CODE_MANAGED;
	dotnet_find_rule(work);
	return DOTNET_CODE_MANAGED;
}

static __always_inline enum dotnet_code dotnet_look_up(struct scratch *scratch,
						       struct collection *collection,
						       const struct attachment *attachment)
{
	const struct dotnet_info *info = (const struct dotnet_info *)attachment->info.data;
	struct dotnet_work *work = (struct dotnet_work *)collection->memory;

	work->site = (struct dotnet_site){};
	work->record = (struct dotnet_symbol_record){};
	/* The runtime runs its write barrier from a copy that is in no section. */
	if (!dotnet_find_section(work, &info->layout, attachment->bias + info->globals)) {
		if (!find_mapping(&scratch->process, work->address, &work->mapping))
			return DOTNET_CODE_FOREIGN;
		return work->is_broken ? DOTNET_CODE_MANAGED : DOTNET_CODE_STUB;
	}
	work->is_lasting = !(work->section_flags & DOTNET_SECTION_COLLECTIBLE);
	if (work->section_flags & DOTNET_SECTION_RANGE_LIST)
		return DOTNET_CODE_STUB;
	return work->section_flags & DOTNET_SECTION_CODE_HEAP
		       ? dotnet_look_in_heap(collection, work, &info->layout)
		       : dotnet_look_in_image(collection, work, &info->layout);
}

/* Sets the site's rule by the first word of the stack that is a return address, if any is. */
static __always_inline bool dotnet_find_stub_rule(struct scratch *scratch, struct dotnet_work *work)
{
	if (work->pc != work->address)
		return false;
	for (int i = 0; i <= DOTNET_STUB_PUSHES; i++) {
		if (walk_read(&scratch->walk, scratch->walk.sp + i * sizeof(__u64),
			      &work->cursor) &&
		    dotnet_ends_with_call(read_user_word(work->cursor - sizeof(__u64)))) {
			work->site.rule = (struct unwind_rule){
				.kind = RULE_SP, .cfa_offset = (i + 1) * (int)sizeof(__u64)};
			return true;
		}
	}
	return false;
}

GLOBAL_SUBPROG int dotnet_unwind_frame(struct scratch *scratch, __u64 rule_bits, __u32 tag)
{
	struct walk *walk = walk_of(scratch);

	if (!scratch)
		return 0;
	walk->rule_bits = rule_bits;
	walk_push(walk, walk->pc, walk->module,
		  walk->flags | frame_flags(RUNTIME_NUMBER_dotnet, tag));
	if (walk->end != WALK_RUNNING)
		return 0;
	if (walk->rule.kind == RULE_NONE) {
		/* Following the frame pointer skips the methods that have none. */
		walk_mark_incomplete(walk, UNREADABLE_dotnet_unwind_info);
		walk_guess(walk);
	} else {
		walk_return(walk,
			    (walk->rule.kind == RULE_FP ? walk->fp : walk->sp) +
				    walk->rule.cfa_offset,
			    FRAME_RETURN);
	}
	return 0;
}

GLOBAL_SUBPROG int dotnet_live_step(struct scratch *scratch, struct collection *collection,
				    const struct attachment *attachment)
{
	enum dotnet_code code = DOTNET_CODE_MANAGED;
	struct dotnet_work *work;
	__u32 tag;

	if (!scratch || !collection || !attachment)
		return false;
	work = (struct dotnet_work *)collection->memory;
	work->pc = scratch->walk.pc;
	work->address = walk_code_address(&scratch->walk);
	work->attachment_key = tag_mix(attachment->module, (__u64)attachment->generation << 32);
	if (!dotnet_cache_get(work)) {
		code = dotnet_look_up(scratch, collection, attachment);
		dotnet_cache_put(work);
	}
	if (code == DOTNET_CODE_FOREIGN ||
	    (code == DOTNET_CODE_STUB && !dotnet_find_stub_rule(scratch, work)))
		return false;
	tag = code == DOTNET_CODE_STUB ? DOTNET_TAG_STUB : DOTNET_TAG_UNKNOWN;
	if (work->site.identity)
		tag = dotnet_tag(work->site.identity);
	dotnet_unwind_frame(scratch, work->site.rule_bits, tag);
	return true;
}
