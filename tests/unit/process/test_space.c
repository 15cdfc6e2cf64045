/* An address space's spans, against a model that records every page at every time. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/process/space.h"

#define PAGE 4096
#define PAGES 48
#define EVENTS 200

static struct region *file_at(uint64_t first_page, uint64_t pages, uint64_t time)
{
	struct code_range range = {.start = first_page * PAGE,
				   .end = (first_page + pages) * PAGE,
				   .inode = 1,
				   .path = "/file"};

	return region_new(&range, time, time);
}

static void finds_what_was_mapped_at_any_earlier_time(void **state)
{
	static struct region *model[EVENTS + 1][PAGES];
	struct space space = {0};
	unsigned int seed = 1;

	(void)state;
	for (uint64_t time = 1; time <= EVENTS; time++) {
		uint64_t first = rand_r(&seed) % (PAGES - 8), pages = 1 + rand_r(&seed) % 8;
		struct region *region = file_at(first, pages, time);

		assert_int_equal(space_map(&space, region), 1);
		for (uint64_t page = 0; page < PAGES; page++)
			model[time][page] = page - first < pages ? region : model[time - 1][page];
		region_unref(region);
	}
	for (uint64_t time = 0; time <= EVENTS; time++) {
		for (uint64_t page = 0; page < PAGES; page++)
			assert_ptr_equal(space_find(&space, page * PAGE + 5, time),
					 model[time][page]);
	}

	/* What has been forgotten is unknown, and never taken for its successor. */
	space_forget(&space, EVENTS + 1);
	for (uint64_t page = 0; page < PAGES; page++) {
		struct region *found = space_find(&space, page * PAGE, EVENTS / 2);

		assert_true(!found || found == model[EVENTS / 2][page]);
		assert_ptr_equal(space_find(&space, page * PAGE, EVENTS), model[EVENTS][page]);
	}
	space_release(&space);
}

static void what_proc_shows_fills_only_the_gaps(void **state)
{
	struct region *reported = file_at(4, 2, 10), *unmapped = file_at(20, 1, 10);
	struct region *recent = file_at(30, 1, 60), *shown = file_at(2, 8, 0);
	struct space space = {0};

	(void)state;
	space_map(&space, reported);
	space_map(&space, unmapped);
	space_map(&space, recent);
	space_retain(&space, &shown->range, 1, 50);
	assert_int_equal(space_fill(&space, shown->range.start, shown->range.end, shown), 0);

	for (uint64_t page = 0; page < 12; page++) {
		struct region *expected = page == 4 || page == 5 ? reported
					  : page - 2 < 8	 ? shown
								 : NULL;

		assert_ptr_equal(space_find(&space, page * PAGE, UINT64_MAX), expected);
	}
	assert_null(space_find(&space, reported->range.start, 5));
	assert_null(space_find(&space, unmapped->range.start, UINT64_MAX));
	assert_ptr_equal(space_find(&space, unmapped->range.start, 20), unmapped);
	assert_ptr_equal(space_find(&space, recent->range.start, UINT64_MAX), recent);

	space_release(&space);
	region_unref(reported);
	region_unref(unmapped);
	region_unref(recent);
	region_unref(shown);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(finds_what_was_mapped_at_any_earlier_time),
		cmocka_unit_test(what_proc_shows_fills_only_the_gaps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
