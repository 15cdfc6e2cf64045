/*
 * A gap that is only padding joins the row before it, which saves a row or two. Any other is
 * scanned for known code, and what is left keeps RULE_NONE.
 */
#include "daemon/cfi/compiler/gaps.h"

#include <sys/param.h>

#include "daemon/cfi/compiler/arch.h"

#define CHUNK_SIZE (IMAGE_WINDOW - ARCH_MAX_KNOWN_CODE)
#define MAX_PADDING (4 * KIB)
#define MAX_SCANNED (256 * MIB) /* a sparse file can claim any amount of code */

/* Reading every function's padding means reading all the code, which outweighs the rest here. */
#define LARGE_SEGMENT (4 * MIB)

struct known_range {
	uint64_t start, end;
	struct unwind_rule rule;
};

static uint64_t find_function(struct image *image, const char *section, uint64_t tag)
{
	uint64_t address = image_section_address(image, section);

	return address ? address : image_dynamic_value(image, tag);
}

void gaps_init(struct gaps *gaps, struct image *image, struct table_builder *builder)
{
	*gaps = (struct gaps){.image = image, .builder = builder};
	gaps->landmarks[LANDMARK_ENTRY] = image->entry;
	gaps->landmarks[LANDMARK_INIT] = find_function(image, ".init", DT_INIT);
	gaps->landmarks[LANDMARK_FINI] = find_function(image, ".fini", DT_FINI);
}

void gaps_release(struct gaps *gaps)
{
	free(gaps->found);
}

static void remember(void *ctx, uint64_t start, uint64_t end, struct unwind_rule rule)
{
	struct gaps *gaps = ctx;

	if (!gaps->error)
		gaps->error = array_reserve(&gaps->found, &gaps->capacity, gaps->count + 1,
					    sizeof(*gaps->found));
	if (!gaps->error)
		gaps->found[gaps->count++] = (struct known_range){start, end, rule};
}

static int compare_ranges(const void *left, const void *right)
{
	const struct known_range *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

/* Adds what was found, as far as it lies before `limit` and is not covered yet. */
static int add_found(struct gaps *gaps, uint64_t limit)
{
	int r = gaps->error;

	if (gaps->count)
		qsort(gaps->found, gaps->count, sizeof(*gaps->found), compare_ranges);
	for (size_t i = 0; i < gaps->count && r == 0; i++) {
		const struct known_range *range = &gaps->found[i];
		uint64_t start = MAX(range->start, gaps->builder->end);
		uint64_t end = MIN(range->end, limit);

		if (start < end)
			r = table_builder_add_rule(gaps->builder, start, end, range->rule);
	}
	gaps->count = 0;
	return r;
}

static bool has_landmark(const struct gaps *gaps, enum landmark which, uint64_t start, uint64_t end)
{
	uint64_t address = gaps->landmarks[which];

	return address && address >= start && address < end;
}

static struct bare_code read_code(struct gaps *gaps, uint64_t address, size_t size)
{
	return (struct bare_code){
		.bytes = image_peek(gaps->image, address, size + ARCH_MAX_KNOWN_CODE),
		.address = address,
		.found = remember,
		.ctx = gaps,
	};
}

static void scan_landmarks(struct gaps *gaps, uint64_t start, uint64_t end)
{
	for (enum landmark which = 0; which < LANDMARK_COUNT; which++) {
		struct bare_code code;

		if (!has_landmark(gaps, which, start, end))
			continue;
		code = read_code(gaps, gaps->landmarks[which], 0);
		if (which == LANDMARK_ENTRY)
			arch_scan_entry(&code, gaps->image->is_program);
		else
			arch_scan_function(&code);
	}
}

static int scan(struct gaps *gaps, uint64_t start, uint64_t end)
{
	int r = 0;

	while (start < end && gaps->scanned < MAX_SCANNED && r == 0) {
		size_t size = MIN(CHUNK_SIZE, end - start);
		struct bare_code code = read_code(gaps, start, size);

		arch_scan(&code, MIN(size, code.bytes.size));
		scan_landmarks(gaps, start, start + size);
		r = add_found(gaps, end);
		gaps->scanned += size;
		start += size;
	}
	return r;
}

/* Whether a gap has just the size that aligning the next function would give it. */
static bool looks_like_padding(const struct gaps *gaps, uint64_t start, uint64_t end)
{
	for (enum landmark which = 0; which < LANDMARK_COUNT; which++)
		if (has_landmark(gaps, which, start, end))
			return false;
	return end - start < MIN(end & -end, ARCH_FUNCTION_ALIGN);
}

static int fill(struct gaps *gaps, const struct segment *segment, uint64_t start, uint64_t end)
{
	struct table_builder *builder = gaps->builder;
	struct bytes bytes;
	int r;

	if (segment->end - segment->start > LARGE_SEGMENT && looks_like_padding(gaps, start, end))
		return 0;
	r = scan(gaps, start, end);
	if (r < 0 || builder->end != start || end - start > MAX_PADDING)
		return r;
	bytes = image_peek(gaps->image, start, end - start);
	return arch_is_padding(bytes) ? table_builder_add(builder, start, end, builder->rule) : 0;
}

int gaps_fill(struct gaps *gaps, uint64_t end)
{
	int r = 0;

	for (size_t i = 0; i < gaps->image->segment_count && r == 0; i++) {
		const struct segment *segment = &gaps->image->segments[i];
		uint64_t start = MAX(segment->start, gaps->builder->end);

		if (segment->executable && start < MIN(segment->end, end))
			r = fill(gaps, segment, start, MIN(segment->end, end));
	}
	return r < 0 ? r : gaps->image->error;
}
