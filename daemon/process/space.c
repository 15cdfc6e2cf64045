#include "daemon/process/space.h"

/* A loop of dlopen() and dlclose() replaces about this many in the time that we remember them. */
#define MAX_FORMER 32768

static void spans_remove(struct spans *spans, size_t index, size_t count)
{
	if (!count)
		return;
	for (size_t i = index; i < index + count; i++)
		region_unref(spans->list[i].region);
	spans->count -= count;
	memmove(&spans->list[index], &spans->list[index + count],
		(spans->count - index) * sizeof(*spans->list));
}

static int spans_reserve(struct spans *spans, size_t more)
{
	return array_reserve(&spans->list, &spans->capacity, spans->count + more,
			     sizeof(*spans->list));
}

/* There must be room. */
static void spans_insert(struct spans *spans, size_t index, struct span span)
{
	memmove(&spans->list[index + 1], &spans->list[index],
		(spans->count - index) * sizeof(*spans->list));
	spans->list[index] = span;
	spans->count++;
	region_ref(span.region);
}

/* The first span that ends above the address. */
static size_t spans_search(const struct spans *spans, uint64_t address)
{
	size_t low = 0, high = spans->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (spans->list[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void space_release(struct space *space)
{
	spans_remove(&space->now, 0, space->now.count);
	spans_remove(&space->former, 0, space->former.count);
	free(space->now.list);
	free(space->former.list);
	*space = (struct space){0};
}

int space_copy(struct space *to, const struct space *from)
{
	int r = spans_reserve(&to->now, from->now.count);

	for (size_t i = 0; r == 0 && i < from->now.count; i++)
		spans_insert(&to->now, i, from->now.list[i]);
	return r;
}

/* A span that can't be remembered makes an old stack incomplete, never wrong. */
static void remember(struct space *space, struct span span, uint64_t until_ns)
{
	if (space->former.count == MAX_FORMER)
		spans_remove(&space->former, 0, MAX_FORMER / 2);
	span.until_ns = until_ns;
	if (spans_reserve(&space->former, 1) == 0)
		spans_insert(&space->former, space->former.count, span);
}

/* Cuts the span that lies across an address in two. There must be room. */
static void split_at(struct spans *spans, uint64_t address)
{
	size_t index = spans_search(spans, address);

	if (index < spans->count && spans->list[index].start < address) {
		spans_insert(spans, index, spans->list[index]);
		spans->list[index].end = address;
		spans->list[index + 1].start = address;
	}
}

int space_map(struct space *space, struct region *region)
{
	struct span span = {region->range.start, region->range.end, region, 0};
	struct spans *now = &space->now;
	size_t first = spans_search(now, span.start), count = 0;
	int r;

	if (first < now->count && now->list[first].start <= span.start &&
	    span.end <= now->list[first].end && range_is_anonymous(&region->range) &&
	    range_is_anonymous(&now->list[first].region->range))
		return 0;
	r = spans_reserve(now, 3);
	if (r < 0)
		return r;
	split_at(now, span.start);
	split_at(now, span.end);
	first = spans_search(now, span.start);
	while (first + count < now->count && now->list[first + count].start < span.end)
		remember(space, now->list[first + count++], region->mapped_ns);
	spans_remove(now, first, count);
	spans_insert(now, first, span);
	return 1;
}

int space_fill(struct space *space, uint64_t start, uint64_t end, struct region *region)
{
	struct spans *now = &space->now;

	for (size_t index = spans_search(now, start); start < end; index++) {
		uint64_t next = index < now->count ? now->list[index].start : end;

		if (next > start) {
			int r = spans_reserve(now, 1);

			if (r < 0)
				return r;
			spans_insert(now, index,
				     (struct span){start, next < end ? next : end, region, 0});
		}
		start = now->list[index].end;
	}
	return 0;
}

void space_retain(struct space *space, const struct code_range *ranges, size_t count,
		  uint64_t time_ns)
{
	struct spans *now = &space->now;
	uint64_t until_ns = now_ns();
	size_t kept = 0, range = 0;

	for (size_t i = 0; i < now->count; i++) {
		struct span span = now->list[i];

		while (range < count && ranges[range].end <= span.start)
			range++;
		if (span.region->mapped_ns >= time_ns ||
		    (range < count && ranges[range].start < span.end)) {
			now->list[kept++] = span;
		} else {
			remember(space, span, until_ns);
			region_unref(span.region);
		}
	}
	now->count = kept;
}

static bool holds(const struct span *span, uint64_t address, uint64_t time_ns)
{
	return span->start <= address && address < span->end && span->region->mapped_ns <= time_ns;
}

struct region *space_find(const struct space *space, uint64_t address, uint64_t time_ns)
{
	size_t index = spans_search(&space->now, address);
	struct region *found = NULL;

	/* Of those that were replaced since, the first to go is the one that was there. */
	for (size_t i = space->former.count; i-- && space->former.list[i].until_ns > time_ns;) {
		if (holds(&space->former.list[i], address, time_ns))
			found = space->former.list[i].region;
	}
	if (!found && index < space->now.count && holds(&space->now.list[index], address, time_ns))
		found = space->now.list[index].region;
	return found;
}

bool space_is_newer(const struct space *space, const struct code_range *range, uint64_t time_ns)
{
	const struct spans *now = &space->now;

	for (size_t i = spans_search(now, range->start);
	     i < now->count && now->list[i].start < range->end; i++) {
		if (now->list[i].region->mapped_ns > time_ns)
			return true;
	}
	return false;
}

void space_forget(struct space *space, uint64_t time_ns)
{
	size_t count = 0;

	while (count < space->former.count && space->former.list[count].until_ns < time_ns)
		count++;
	spans_remove(&space->former, 0, count);
}
