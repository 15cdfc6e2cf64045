/* A backlog gives back every byte in order, however much of it was compressed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <linux/types.h>

#include "daemon/stacks/backlog.h"
#include "proto/records.h"

#define RECORDS 6000

static uint8_t record[RECORD_MAX_SIZE];

static struct bytes make_record(uint32_t number)
{
	uint32_t size = number % 1000 == 999 ? RECORD_MAX_SIZE : 8 * (2 + number * 37 % 900);
	struct record_header header = {.size = size};

	memset(record, (int)number, size);
	memcpy(record, &header, sizeof(header));
	return (struct bytes){record, size};
}

static void take_record(struct backlog *backlog, uint32_t number)
{
	struct bytes expected = make_record(number), first = backlog_peek(backlog);

	assert_in_range(first.size, expected.size, RECORD_MAX_SIZE);
	assert_memory_equal(first.data, expected.data, expected.size);
	backlog_pop(backlog, expected.size);
}

static void keeps_order_and_content(void **state)
{
	struct backlog backlog = {0};
	uint32_t taken = 0;
	size_t pushed = 0;

	(void)state;
	for (uint32_t number = 0; number < RECORDS; number++) {
		struct bytes bytes = make_record(number);

		assert_int_equal(backlog_push(&backlog, bytes), 0);
		pushed += bytes.size;
		if (number % 50 == 0)
			take_record(&backlog, taken++);
	}
	assert_int_equal(backlog.records, RECORDS - taken);
	assert_true(backlog.bytes < pushed / 2);

	while (taken < RECORDS)
		take_record(&backlog, taken++);
	assert_int_equal(backlog.records, 0);
	assert_int_equal(backlog.bytes, 0);
	assert_int_equal(backlog_peek(&backlog).size, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(keeps_order_and_content)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
