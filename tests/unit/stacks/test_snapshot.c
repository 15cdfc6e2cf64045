/* Putting a snapshot together from its pages, and reading it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/stacks/snapshot.h"

/* Each byte holds the low bits of its own address. */
static void add_page(struct snapshot *lane, uint64_t time, uint64_t address)
{
	struct raw_page page = {.header.time_ns = time, .address = address};
	size_t size = WALK_PAGE_SIZE - address % WALK_PAGE_SIZE;

	for (size_t i = 0; i < size; i++)
		page.data[i] = (uint8_t)(address + i);
	snapshot_add_page(lane, &page, offsetof(struct raw_page, data) + size);
}

static void reads_across_pages_and_tells_a_hole_from_the_end(void **state)
{
	struct raw_snapshot record = {.header.time_ns = 2, .ranges = {{0x1f00, 0x5000}}};
	struct snapshot lane = {0}, snapshot;
	uint64_t word;

	(void)state;
	add_page(&lane, 1, 0x3000); /* of an earlier call that failed */
	add_page(&lane, 2, 0x1f00);
	add_page(&lane, 2, 0x2000);
	add_page(&lane, 2, 0x4000);
	snapshot = snapshot_finish(&lane, &record);
	assert_int_equal(lane.page_count, 0);

	assert_true(snapshot_read(&snapshot, 0x4010, &word));
	assert_int_equal(word, 0x1716151413121110);
	assert_true(snapshot_read(&snapshot, 0x1ffc, &word));
	assert_int_equal(word, 0x03020100fffefdfc);

	assert_false(snapshot_read(&snapshot, 0x3000, &word));
	assert_false(snapshot.read_beyond);
	assert_false(snapshot_read(&snapshot, 0x4ffc, &word));
	assert_true(snapshot.read_beyond);
	assert_false(snapshot_read(&snapshot, UINT64_MAX - 3, &word));
	snapshot_release(&snapshot);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_across_pages_and_tells_a_hole_from_the_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
