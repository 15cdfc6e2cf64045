/* What becomes of ids and events for every order in which their records can come. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>

#undef fail /* cmocka's */
#include "client/lib/inbox.h"
#include "proto/record_codec.h"

#define EVENT_LIMIT 1000

static struct inbox inbox;
static struct store *const store = &inbox.store;
static struct record_builder *builder;

/* Starts with the ids 1 to 9 pending. */
static int set_up(void **state)
{
	(void)state;
	inbox = (struct inbox){.events.limit = EVENT_LIMIT};
	store_init(store, true, true);
	store_advance(store, 10);
	return record_builder_new(&builder);
}

static int tear_down(void **state)
{
	(void)state;
	inbox_clear(&inbox);
	record_builder_free(builder);
	return 0;
}

static void add_stack(uint32_t id)
{
	const struct record_stack *record;

	record_builder_begin(builder, id, id, STACKD_END_COMPLETE);
	record_builder_add_label(builder, "key", "value");
	record_builder_add_frame(builder, &(struct plain_frame){.function = "leaf", .ip = id});
	record = record_builder_finish(builder);
	inbox_add_record(&inbox, record, record->header.size);
}

static void add_event(uint32_t id, uint64_t value)
{
	struct record_event record = {
		{sizeof(record), RECORD_EVENT, RECORD_VERSION}, .stack_id = id, .value = value};

	inbox_add_record(&inbox, &record, sizeof(record));
}

static void add_loss(uint16_t kind, uint32_t first_id, uint64_t count)
{
	struct record_loss record = {
		{sizeof(record), RECORD_LOSS, RECORD_VERSION},
		kind,
		STACKD_LOSS_DAEMON_MEMORY,
		first_id,
		count,
	};

	inbox_add_record(&inbox, &record, sizeof(record));
}

static void print_delivery(FILE *out, const struct delivery *delivery)
{
	const struct stackd_loss *loss = &delivery->loss;

	if (delivery->what == DELIVER_STACK) {
		fprintf(out, "stack %d;", delivery->stack->id);
		stackd_stack_put(delivery->stack);
	} else if (delivery->what == DELIVER_EVENT) {
		fprintf(out, "event %d;", (int)delivery->event.value);
	} else {
		fprintf(out, "%s %d+%d;", stackd_loss_cause_name(loss->cause), loss->first_id,
			(int)loss->count);
	}
}

static void expect_deliveries(const char *expected)
{
	char text[256] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");
	struct delivery delivery;

	assert_int_equal(inbox_deliverable(&inbox) > 0, *expected != 0);
	while (inbox_take(&inbox, &delivery))
		print_delivery(out, &delivery);
	fclose(out);
	assert_string_equal(text, expected);
}

static void events_keep_their_order_and_wait_for_their_stacks(void **state)
{
	(void)state;
	add_event(2, 100);
	add_event(1, 101);
	add_event(3, 102);
	add_stack(1);
	expect_deliveries("stack 1;");
	add_stack(2);
	expect_deliveries("stack 2;event 100;event 101;");
	add_loss(STACKD_LOST_STACKS, 3, 1);
	expect_deliveries("daemon_memory 3+1;event 102;");
}

static void ids_have_one_fate(void **state)
{
	(void)state;
	add_stack(2);
	add_stack(2);
	add_loss(STACKD_LOST_STACKS, 1, 4);
	add_stack(4);
	add_stack(10);
	expect_deliveries("stack 2;daemon_memory 1+1;daemon_memory 3+2;");
	assert_int_equal(store_find(store, 2, NULL), ID_RESOLVED);
	assert_int_equal(store_find(store, 4, NULL), ID_GONE);
	assert_int_equal(store_find(store, 5, NULL), ID_PENDING);
	assert_int_equal(store_find(store, 10, NULL), ID_INVALID);
	assert_int_equal(store_find(store, -EFAULT, NULL), ID_INVALID);
	assert_int_equal(store_find(store, (1L << 32) + 2, NULL), ID_INVALID);
	assert_true(store_is_settled(store, 5));
	assert_false(store_is_settled(store, 6));
}

static void what_a_dead_daemon_left_pending_is_lost(void **state)
{
	(void)state;
	add_stack(4);
	inbox_daemon_gone(&inbox);
	expect_deliveries("stack 4;daemon_gone 1+3;daemon_gone 5+5;");
	assert_true(store->resolved == 1 && store->lost == 8);
}

static void ids_go_back_once_and_only_when_settled(void **state)
{
	(void)state;
	store_forget(store, 1);
	store_forget(store, 1);
	assert_int_equal(store_find(store, 1, NULL), ID_GONE);
	assert_int_equal(store_take_returned(store), 0);
	add_stack(1);
	add_stack(2);
	add_loss(STACKD_LOST_STACKS, 3, 1);
	store_forget(store, 2);
	store_forget(store, 2);
	store_forget(store, 3);
	expect_deliveries("daemon_memory 3+1;");
	for (uint32_t id = 1; id <= 3; id++)
		assert_int_equal(store_take_returned(store), id);
	assert_int_equal(store_take_returned(store), 0);
	assert_int_equal(store->forgotten_pending, 0);
}

static void stack_outlives_its_id(void **state)
{
	const struct stackd_stack *stack = NULL;

	(void)state;
	add_stack(7);
	store_find(store, 7, &stack);
	inbox_clear(&inbox);
	add_stack(8); /* overwrites the record */
	assert_int_equal(stackd_stack_frame(stack, 0)->ip, 7);
	assert_string_equal(stackd_stack_frame(stack, 0)->function, "leaf");
	assert_null(stackd_stack_frame(stack, 0)->module);
	assert_null(stackd_stack_frame(stack, 1));
	assert_string_equal(stackd_stack_label(stack, 0)->value, "value");
	assert_null(stackd_stack_label(stack, 1));
	stackd_stack_put(stack);
}

static void events_past_the_limit_are_counted_as_lost(void **state)
{
	struct delivery delivery;

	(void)state;
	add_stack(1);
	add_event(1, 0);
	expect_deliveries("stack 1;event 0;"); /* so that the queue has wrapped when it grows */
	for (uint64_t value = 0; value < EVENT_LIMIT + 5; value++)
		add_event(1, value);
	assert_true(inbox_take(&inbox, &delivery));
	assert_true(delivery.loss.kind == STACKD_LOST_EVENTS && delivery.loss.count == 5);
	for (uint64_t value = 0; value < EVENT_LIMIT; value++) {
		assert_true(inbox_take(&inbox, &delivery));
		assert_int_equal(delivery.event.value, value);
	}
	expect_deliveries("");
}

static void lost_events_are_told_once_whichever_source_is_first(void **state)
{
	(void)state;
	inbox_set_lost_events(&inbox, 10);
	expect_deliveries("client_slow 0+10;");
	add_loss(STACKD_LOST_EVENTS, 0, 10);
	expect_deliveries("");
	add_loss(STACKD_LOST_EVENTS, 0, 3);
	inbox_set_lost_events(&inbox, 13);
	expect_deliveries("client_slow 0+3;");
	inbox_daemon_gone(&inbox);
	inbox_set_lost_events(&inbox, 2);
	assert_int_equal(inbox.lost_events, 15);
}

static void nothing_is_queued_without_callbacks(void **state)
{
	(void)state;
	store->report_stacks = store->report_losses = false;
	inbox.events.limit = 0;
	add_stack(1);
	add_event(1, 0);
	add_loss(STACKD_LOST_STACKS, 2, 1);
	add_loss(STACKD_LOST_EVENTS, 0, 4);
	expect_deliveries("");
	assert_int_equal(inbox.lost_events, 4);
	assert_int_equal(store_take_returned(store), 2);
}

static void records_from_a_later_release_are_skipped(void **state)
{
	struct record_event record = {.header = {sizeof(record), 99, RECORD_VERSION}};

	(void)state;
	inbox_add_record(&inbox, &record, sizeof(record));
	record.header = (struct record_header){sizeof(record), RECORD_EVENT, RECORD_VERSION + 1};
	inbox_add_record(&inbox, &record, sizeof(record));
	expect_deliveries("");
	assert_int_equal(inbox.arrived, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(events_keep_their_order_and_wait_for_their_stacks),
		TEST(ids_have_one_fate),
		TEST(what_a_dead_daemon_left_pending_is_lost),
		TEST(ids_go_back_once_and_only_when_settled),
		TEST(stack_outlives_its_id),
		TEST(events_past_the_limit_are_counted_as_lost),
		TEST(lost_events_are_told_once_whichever_source_is_first),
		TEST(nothing_is_queued_without_callbacks),
		TEST(records_from_a_later_release_are_skipped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
