/*
 * From an address to its section, its method and its function, the way the runtime does it. This
 * follows src/coreclr/vm/codeman.h in dotnet/runtime.
 */
#pragma once

#include "bpf/runtimes/dotnet/work.h"

#define DOTNET_SECTION_COLLECTIBLE 1
#define DOTNET_SECTION_CODE_HEAP 2
#define DOTNET_SECTION_RANGE_LIST 4

/* The tree has a level for each byte of an address, from bit 56 down to bit 17. */
#define DOTNET_TREE_LEVELS 5
#define DOTNET_TREE_LOWEST_BIT 17
#define DOTNET_MAX_FRAGMENTS 48

/* A unit of the nibble map has 32 bits, and stands for 256 bytes of code. */
#define DOTNET_UNIT_SPAN 256
#define DOTNET_NIBBLE_SPAN 32
#define DOTNET_CODE_ALIGNMENT 4
#define DOTNET_MAX_UNIT_STEPS 160

/* Most go to passing over pages, of which the framework's largest table has some 200. */
#define DOTNET_MAX_PROBES 320

/* What the body of a loop returns. */
enum {
	DOTNET_FAILED,
	DOTNET_FOUND,
	DOTNET_AGAIN,
};

/* The tree marks some pointers in their lowest bit. */
static __always_inline void dotnet_take_link(struct dotnet_work *work, __u64 offset)
{
	work->is_broken = !read_user(&work->cursor, sizeof(work->cursor), work->cursor + offset);
	work->cursor &= ~1ULL;
}

GLOBAL_SUBPROG int dotnet_try_fragment(struct dotnet_work *work, const struct dotnet_layout *layout)
{
	if (!work || !layout || !work->cursor)
		return DOTNET_FAILED;
	if (work->address >= read_user_word(work->cursor + layout->fragment_begin) &&
	    work->address < read_user_word(work->cursor + layout->fragment_end)) {
		work->section = read_user_word(work->cursor + layout->fragment_section);
		work->section_flags = read_user_number(work->section + layout->section_flags, 4);
		return DOTNET_FOUND;
	}
	dotnet_take_link(work, layout->fragment_next);
	return DOTNET_AGAIN;
}

/* Sets `section` and its flags. Returns whether the address is in one. */
GLOBAL_SUBPROG int dotnet_find_section(struct dotnet_work *work, const struct dotnet_layout *layout,
				       __u64 globals)
{
	int result = DOTNET_AGAIN;

	if (!work)
		return false;
	work->is_broken = false;
	work->cursor = read_user_word(globals);
	for (int level = DOTNET_TREE_LEVELS - 1; level >= 0 && work->cursor; level--) {
		__u8 index = work->address >> (DOTNET_TREE_LOWEST_BIT + 8 * level);

		dotnet_take_link(work, index * sizeof(__u64));
	}
	for (int i = 0; i < DOTNET_MAX_FRAGMENTS && result == DOTNET_AGAIN; i++)
		result = dotnet_try_fragment(work, layout);
	work->is_broken |= result == DOTNET_AGAIN;
	return result == DOTNET_FOUND;
}

/*
 * Looks in the unit of `cursor`, an offset in the heap, for the last start of code up to there. A
 * nibble is 1 + the start's position in its span. From .NET 10 on, a unit that lies wholly within a
 * method has that method's offset, marked by a last nibble above 8.
 */
GLOBAL_SUBPROG int dotnet_try_unit(struct dotnet_work *work, __u64 map)
{
	__u64 offset, unit, nibble, span;

	if (!work)
		return DOTNET_FAILED;
	offset = work->cursor;
	map += offset / DOTNET_UNIT_SPAN * sizeof(__u32);
	unit = read_user_number(map, sizeof(__u32));
	if ((unit & 15) > 8) {
		work->cursor = (unit & ~15ULL) + ((unit & 15) - 9) * DOTNET_CODE_ALIGNMENT;
		return DOTNET_FOUND;
	}
	span = offset / DOTNET_NIBBLE_SPAN;
	unit >>= 28 - span % 8 * 4;
	if ((unit & 15) > offset % DOTNET_NIBBLE_SPAN / DOTNET_CODE_ALIGNMENT + 1)
		unit &= ~15ULL;
	for (int i = 0; i < 8 && unit; i++, unit >>= 4) {
		nibble = unit & 15;
		if (nibble) {
			work->cursor = (span - i) * DOTNET_NIBBLE_SPAN +
				       (nibble - 1) * DOTNET_CODE_ALIGNMENT;
			return DOTNET_FOUND;
		}
	}
	offset -= offset % DOTNET_UNIT_SPAN;
	/* Skips eight empty units at once, in a large method. */
	if (offset > 8ULL * DOTNET_UNIT_SPAN &&
	    read_user(work->words, 8 * sizeof(__u32), map - 8 * sizeof(__u32)) &&
	    !(work->words[0] | work->words[1] | work->words[2] | work->words[3]))
		offset -= 8ULL * DOTNET_UNIT_SPAN;
	work->cursor = offset - 1;
	return offset ? DOTNET_AGAIN : DOTNET_FAILED;
}

/* In a code heap, sets the record's `start`. Returns whether any code starts before the address. */
static __always_inline bool dotnet_find_start(struct dotnet_work *work,
					      const struct dotnet_layout *layout)
{
	int result = DOTNET_AGAIN;
	__u64 heap, map;

	heap = read_user_word(work->section + layout->section_heap);
	map = read_user_word(heap + layout->heap_map);
	work->base = read_user_word(heap + layout->heap_base);
	work->cursor = work->address - work->base;
	for (int i = 0; i < DOTNET_MAX_UNIT_STEPS && result == DOTNET_AGAIN; i++)
		result = dotnet_try_unit(work, map);
	work->record.start = work->base + work->cursor;
	return result == DOTNET_FOUND;
}

/*
 * Sets `base`, `functions` and `high` for the record's `image`. Returns whether it has functions.
 */
static __always_inline bool dotnet_find_image_functions(struct dotnet_work *work)
{
	const __u64 cli_directory =
		PE_OPTIONAL_HEADER + PE_DIRECTORIES_64 + PE_DIRECTORY_CLI * sizeof(__u64);
	__u64 image, at, count;

	image = work->record.image;
	at = image + read_user_number(image + PE_HEADER_POINTER, 4);
	at = image + read_user_number(at + cli_directory, 4);
	at = image + read_user_number(at + CLI_NATIVE_HEADER, 4);
	if (read_user_number(at, 4) != READY_TO_RUN_SIGNATURE)
		return false;
	count = read_user_number(at + offsetof(struct ready_to_run_header, section_count), 4);
	dotnet_copy(work->sections, sizeof(work->sections),
		    at + sizeof(struct ready_to_run_header));
	for (__u32 i = 0; i < DOTNET_MAX_IMAGE_SECTIONS && i < count; i++) {
		if (work->sections[i].type == READY_TO_RUN_FUNCTIONS) {
			work->base = image;
			work->functions = image + work->sections[i].address;
			work->high = work->sections[i].size / sizeof(struct dotnet_function);
			return true;
		}
	}
	return false;
}

/*
 * A step of a binary search. An image's table can have pages that are not resident. The runtime has
 * read the entry of every method that runs, so those pages are passed over.
 */
GLOBAL_SUBPROG int dotnet_try_function(struct dotnet_work *work)
{
	const __u64 size = sizeof(struct dotnet_function);
	__u64 entry, offset;

	if (!work || work->low >= work->high)
		return DOTNET_FAILED;
	entry = work->functions + work->probe * size;
	offset = work->address - work->base;
	if (work->probe < work->high && !read_user(&work->function, size, entry)) {
		work->probe += (WALK_PAGE_SIZE - entry % WALK_PAGE_SIZE + size - 1) / size;
		return DOTNET_AGAIN;
	}
	if (work->probe >= work->high || offset < work->function.begin)
		work->high = work->low + (work->high - work->low) / 2;
	else if (offset >= work->function.end)
		work->low = work->probe + 1;
	else
		return DOTNET_FOUND;
	work->probe = work->low + (work->high - work->low) / 2;
	return DOTNET_AGAIN;
}

/* Sets `function`, from the first `high` of `functions`. Returns whether one has the address. */
GLOBAL_SUBPROG int dotnet_find_function(struct dotnet_work *work)
{
	int result = DOTNET_AGAIN;

	if (!work)
		return false;
	work->low = 0;
	work->probe = work->high / 2;
	for (int i = 0; i < DOTNET_MAX_PROBES && result == DOTNET_AGAIN; i++)
		result = dotnet_try_function(work);
	return result == DOTNET_FOUND;
}

/* Returns how many bytes the decoder has got. */
static __always_inline __u64 dotnet_decode_at(struct dotnet_work *work, __u64 address)
{
	dotnet_begin_decoding(&work->decoder, work->pc - work->base - work->function.begin);
	return dotnet_copy(work->decoder.bytes, DOTNET_CODE_SIZE, address);
}

/* Sets the site's rule from `function`, if anything of that can be read. */
GLOBAL_SUBPROG int dotnet_find_rule(struct dotnet_work *work)
{
	const struct dotnet_function *function;
	struct dotnet_decoder *decoder;
	__u64 size;

	if (!work)
		return 0;
	function = &work->function;
	decoder = &work->decoder;
	if (work->pc == work->address && dotnet_decode_at(work, work->pc) &&
	    dotnet_decode_epilogue(decoder, function->end - function->begin))
		goto decoded;
	size = dotnet_decode_at(work, work->base + function->unwind_info);
	if (size >= dotnet_unwind_info_size(decoder) && dotnet_decode_unwind_info(decoder))
		goto decoded;
	if (!dotnet_decode_at(work, work->base + function->begin) && decoder->offset)
		return 0;
	dotnet_decode_prologue(decoder);
	if (dotnet_is_osr_prologue(decoder))
		return 0;
decoded:
	work->site.rule = dotnet_decoded_rule(decoder);
	return 0;
}
