/* The builder and the decoder of stack records. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <string.h>

#include "proto/basics.h"
#include "proto/record_codec.h"

static const struct plain_frame sample = {
	.ip = 0x7f0000001234,
	.address = 0x1234,
	.offset = 0x34,
	.function = "malloc",
	.module = "/lib/libc.so.6",
	.build_id = "",
	.line = 9,
	.kind = STACKD_FRAME_NATIVE,
	.flags = RECORD_FRAME_INLINED,
};

static struct record_view finish(struct record_builder *builder)
{
	const struct record_stack *record = record_builder_finish(builder);
	struct record_view view;

	assert_int_equal(record->header.size % 8, 0);
	assert_in_range(record->header.size, sizeof(*record), RECORD_MAX_SIZE);
	assert_int_equal(record_view_init(&view, record, record->header.size), 0);
	return view;
}

static void values_come_back(void **state)
{
	struct record_view view;
	struct plain_frame frame;

	record_builder_begin(*state, 5, 3, STACKD_END_BAD_FRAME);
	record_builder_add_frame(*state, &sample);
	record_builder_add_label(*state, "user", "malloc");
	view = finish(*state);
	frame = record_view_frame(&view, 0);

	assert_true(view.stack.id == 5 && view.stack.canonical_id == 3 && !view.stack.flags);
	assert_int_equal(view.stack.end, STACKD_END_BAD_FRAME);
	assert_memory_equal(&frame, &sample, offsetof(struct plain_frame, function));
	assert_string_equal(frame.function, "malloc");
	assert_string_equal(frame.module, "/lib/libc.so.6");
	assert_string_equal(frame.build_id, "");
	assert_null(frame.file);
	assert_null(record_view_refusal(&view).program);
	assert_true(frame.line == 9 && frame.kind == sample.kind && frame.flags == sample.flags);
	assert_string_equal(record_view_label(&view, 0).key, "user");
	assert_ptr_equal(record_view_label(&view, 0).value, frame.function);
}

static void refusal_comes_back_and_is_checked(void **state)
{
	struct record_view view;
	struct plain_refusal refusal;
	uint32_t words[64] = {0}, *runtime = &words[11]; /* at offset 44 */

	record_builder_begin(*state, 5, 5, STACKD_END_RUNTIME_UNSUPPORTED);
	record_builder_add_refusal(*state, &(struct plain_refusal){"/bin/app", "Perl", NULL, true});
	record_builder_add_frame(*state, &sample);
	view = finish(*state);
	refusal = record_view_refusal(&view);
	assert_string_equal(refusal.program, "/bin/app");
	assert_string_equal(refusal.runtime, "Perl");
	assert_true(!refusal.version && refusal.suspected);
	assert_string_equal(record_view_frame(&view, 0).function, "malloc");

	memcpy(words, view.bytes, view.stack.header.size);
	assert_string_equal((const char *)words + *runtime, "Perl");
	*runtime = view.stack.header.size;
	assert_int_equal(record_view_init(&view, words, sizeof(words)), -EBADMSG);
	*runtime = 0;
	assert_int_equal(record_view_init(&view, words, sizeof(words)), -EBADMSG);
}

/* There are enough records for the builder's generation to wrap around twice. */
static void each_record_stores_each_string_once(void **state)
{
	for (uint32_t id = 1; id < 20000; id++) {
		char name[8];
		struct plain_frame frame = {.function = name, .module = "module1"};
		struct record_view view;

		record_builder_begin(*state, id, id, STACKD_END_COMPLETE);
		for (uint32_t i = 0; i < 6; i++) {
			snprintf(name, sizeof(name), "%07u", (id + i % 3) % 100000);
			record_builder_add_frame(*state, &frame);
		}
		view = finish(*state);
		assert_int_equal(view.stack.header.size, 40 + 4 * 8 + 6 * 48);
		assert_string_equal(record_view_frame(&view, 5).function, name);
	}
}

static void outer_frames_are_dropped_at_the_size_limit(void **state)
{
	char name[4000];
	struct plain_frame frame = {.function = name};
	struct record_view view;

	record_builder_begin(*state, 1, 1, STACKD_END_COMPLETE);
	do
		snprintf(name, sizeof(name), "%3999u", (unsigned)++frame.ip);
	while (record_builder_add_frame(*state, &frame));
	assert_false(record_builder_add_frame(*state, &sample));
	assert_false(record_builder_add_label(*state, name, name));
	view = finish(*state);

	assert_int_equal(view.stack.frame_count, (RECORD_MAX_SIZE - 40) / (4000 + 48));
	assert_int_equal(record_view_frame(&view, 0).ip, 1);
	assert_int_equal(view.stack.end, STACKD_END_MAX_DEPTH);
	assert_int_equal(view.stack.flags, RECORD_STACK_LABELS_CUT);
}

/* As a later daemon might write it: a longer header, and longer frames. */
struct grown_record {
	struct record_stack stack;
	uint64_t added;
	struct {
		struct record_frame frame;
		uint64_t added;
	} frames[2];
	char name[8];
};

static const struct grown_record grown = {
	.stack = {.header = {sizeof(grown), RECORD_STACK, RECORD_VERSION},
		  .id = 1,
		  .frame_size = sizeof(grown.frames[0]),
		  .frame_count = 2,
		  .frames_offset = offsetof(struct grown_record, frames)},
	.frames = {[1].frame = {.ip = 42, .function = offsetof(struct grown_record, name)}},
	.name = "seventh",
};

static void unknown_fields_are_skipped(void **state)
{
	struct record_view view;

	(void)state;
	assert_int_equal(record_view_init(&view, &grown, sizeof(grown)), 0);
	assert_int_equal(record_view_frame(&view, 1).ip, 42);
	assert_string_equal(record_view_frame(&view, 1).function, "seventh");
}

#define REFUSED_WITH(change)                                                                  \
	do {                                                                                  \
		struct grown_record record = grown;                                           \
		record.change;                                                                \
		assert_int_equal(record_view_init(&view, &record, sizeof(record)), -EBADMSG); \
	} while (0)

static void malformed_records_are_refused(void **state)
{
	struct record_view view;

	(void)state;
	for (size_t size = 0; size < sizeof(grown); size++)
		assert_int_equal(record_view_init(&view, &grown, size), -EBADMSG);
	REFUSED_WITH(stack.header.version++);
	REFUSED_WITH(stack.id = 0);
	REFUSED_WITH(stack.id = 1U << 31);
	REFUSED_WITH(stack.frame_count = 3);
	REFUSED_WITH(stack.frame_count = 1U << 29);
	REFUSED_WITH(stack.frame_size = 40);
	REFUSED_WITH(stack.frames_offset = UINT32_MAX);
	REFUSED_WITH(stack.label_count = 1);
	REFUSED_WITH(frames[0].frame.file = sizeof(grown));
	REFUSED_WITH(name[7] = 'x');
}

static int make_builder(void **state)
{
	return record_builder_new((struct record_builder **)state);
}

static int free_builder(void **state)
{
	record_builder_free(*state);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(values_come_back),
		cmocka_unit_test(refusal_comes_back_and_is_checked),
		cmocka_unit_test(each_record_stores_each_string_once),
		cmocka_unit_test(outer_frames_are_dropped_at_the_size_limit),
		cmocka_unit_test(unknown_fields_are_skipped),
		cmocka_unit_test(malformed_records_are_refused),
	};

	return cmocka_run_group_tests(tests, make_builder, free_builder);
}
