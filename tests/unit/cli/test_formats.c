/* The output formats, on made-up stacks: the linker sends the library's two accessors here. */
#include <zlib.h>

#include "client/cli/output/format.h"
#include "client/cli/record/summary.h"
#include "tests/unit/cli/capture.h"

struct fake_stack {
	struct stackd_stack stack;
	struct stackd_frame frames[3];
	struct stackd_label label;
};

const struct stackd_frame *__wrap_stackd_stack_frame(const struct fake_stack *fake, size_t index)
{
	return &fake->frames[index];
}

const struct stackd_label *__wrap_stackd_stack_label(const struct fake_stack *fake, size_t index)
{
	return &fake->label + index;
}

static const struct fake_stack odd = {
	.stack = {.id = 5,
		  .canonical_id = 5,
		  .end = STACKD_END_NO_MAPPING,
		  .frame_count = 3,
		  .label_count = 1},
	.frames = {{STACKD_FRAME_NATIVE, .ip = 4112, .address = 16, .offset = 2,
		    .function = "a;\"\n", .module = "/m", .build_id = "ab", .file = "f.c",
		    .line = 7},
		   {STACKD_FRAME_NATIVE, .ip = 4128, .address = 32, .module = "/lib/\xff"},
		   {STACKD_FRAME_JIT, .guessed = true, .ip = 255}},
	.label = {"k", "v;"},
};

static const struct stackd_event event = {
	.stack_id = 6,
	.pid = 10,
	.tid = 11,
	.time_ns = 2000003000,
	.comm = "\033"
		"23456789abcdefg", /* fills the field */
};

/* A sample, with a stack as the library would give it. */
struct fake_sample {
	const struct stackd_stack *stack;
	const struct stackd_event *event;
	int64_t values[MAX_COLUMNS];
	uint64_t lost_events;
	uint32_t pid;
	const char *comm;
};

static int add(const struct format *format, struct writer *writer, struct stack_store *store,
	       const struct fake_sample *fake)
{
	struct sample sample = {fake->event, .lost_events = fake->lost_events, fake->pid,
				.comm = fake->comm};
	uint64_t identity;

	memcpy(sample.values, fake->values, sizeof(sample.values));
	if (fake->stack)
		sample.stack =
			stack_store_get(store, stack_store_add(store, fake->stack, &identity),
					fake->stack->canonical_id);
	return format->add(writer, &sample);
}

static void write_all(FILE *out, const struct format *format, const struct fake_sample *samples,
		      size_t count)
{
	static const struct measure measure = {
		.columns = {{"cpu", UNIT_NANOSECONDS}, {"samples", UNIT_COUNT}}};
	struct writer writer = {.out = out, .measure = &measure};
	CLEANUP(stack_store_free) struct stack_store store = {0};

	for (size_t i = 0; i < count; i++)
		assert_int_equal(add(format, &writer, &store, &samples[i]), 0);
	if (format->finish)
		assert_int_equal(format->finish(&writer), 0);
}

static const struct fake_sample odd_and_lost[] = {
	{.event = &event, .stack = &odd.stack, .values = {-2}},
	{.event = &event, .stack = NULL, .values = {1}}};

static void text_marks_what_is_uncertain(void **state)
{
	(void)state;
	assert_writes("2.000003 \\x1b23456789abcdefg pid 10 tid 11 value -2\n"
		      "  label k=v;\n"
		      "    a;\"\\x0a+0x2 in m (f.c:7)\n"
		      "    \\xff+0x20\n"
		      "    [unknown] 0xff [jit] [guessed]\n"
		      "    [incomplete: no_mapping]\n\n"
		      "2.000003 \\x1b23456789abcdefg pid 10 tid 11 value 1\n"
		      "    [lost]\n\n",
		      write_all(out, &format_text, odd_and_lost, 2));
}

static void text_shows_a_gap(void **state)
{
	const struct fake_stack broken = {
		.stack = {.end = STACKD_END_NO_UNWIND_INFO, .frame_count = 3},
		.frames = {{STACKD_FRAME_NATIVE, .function = "leaf"},
			   {STACKD_FRAME_GAP, .function = "[gap]"},
			   {STACKD_FRAME_PYTHON, .function = "work"}},
	};

	(void)state;
	assert_writes(
		"2.000003 \\x1b23456789abcdefg pid 10 tid 11 value 0\n"
		"    leaf\n    [gap]\n    work [python]\n    [incomplete: no_unwind_info]\n\n",
		write_all(out, &format_text,
			  &(struct fake_sample){.stack = &broken.stack, .event = &event}, 1));
}

#define JSON_HEAD \
	"{\"pid\":10,\"tid\":11,\"comm\":\"\\u001b23456789abcdefg\",\"time_ns\":2000003000,"

static void json_has_null_for_the_unknown(void **state)
{
	(void)state;
	assert_writes(JSON_HEAD
		      "\"value\":-2,\"stack_id\":6,\"canonical_id\":5,\"end\":\"no_mapping\","
		      "\"labels\":{\"k\":\"v;\"},\"labels_cut\":false,\"frames\":["
		      "{\"kind\":\"native\",\"function\":\"a;\\\"\\u000a\",\"module\":\"/m\","
		      "\"build_id\":\"ab\",\"address\":16,\"file\":\"f.c\",\"line\":7,"
		      "\"inlined\":false,\"ip\":4112,\"offset\":2,\"guessed\":false},"
		      "{\"kind\":\"native\",\"function\":null,\"module\":\"/lib/\\ufffd\","
		      "\"build_id\":null,\"address\":32,\"file\":null,\"line\":null,"
		      "\"inlined\":false,\"ip\":4128,\"offset\":null,\"guessed\":false},"
		      "{\"kind\":\"jit\",\"function\":null,\"module\":null,"
		      "\"build_id\":null,\"address\":null,\"file\":null,\"line\":null,"
		      "\"inlined\":false,\"ip\":255,\"offset\":null,\"guessed\":true}]}\n" JSON_HEAD
		      "\"value\":1,\"stack_id\":6,\"canonical_id\":null,\"end\":\"lost\","
		      "\"labels\":{},\"labels_cut\":false,\"frames\":[]}\n",
		      write_all(out, &format_json, odd_and_lost, 2));
}

static void json_names_the_values_of_a_total(void **state)
{
	const struct fake_sample total = {.values = {30, 3}, .pid = 10, .comm = "c"};

	(void)state;
	assert_writes(
		"{\"pid\":10,\"comm\":\"c\",\"value\":30,\"values\":{\"cpu\":30,\"samples\":3},"
		"\"canonical_id\":null,\"end\":\"lost\",\"labels\":{},\"labels_cut\":false,"
		"\"frames\":[]}\n",
		write_all(out, &format_json, &total, 1));
}

static void folded_merges_equal_stacks(void **state)
{
	struct fake_stack here = {.stack = {.id = 1, .frame_count = 2},
				  .frames = {{.function = "leaf", .ip = 1}, {.function = "main"}}};
	struct fake_stack there = here;
	const struct fake_sample samples[] = {
		{.stack = &here.stack, .values = {3}},	{.stack = &odd.stack, .values = {1}},
		{.stack = &there.stack, .values = {4}}, {.stack = NULL, .values = {9}},
		{.stack = &here.stack, .values = {-2}},
	};

	(void)state;
	there.stack.id = 2;
	there.frames[0].ip = 2;
	assert_writes("[lost] 9\n"
		      "k=v\\x3b;[incomplete: no_mapping];[unknown] "
		      "[guessed];\\xff+0x20;a\\x3b\"\\x0a (f.c:7) 1\n"
		      "main;leaf 7\n",
		      write_all(out, &format_folded, samples, ARRAY_SIZE(samples)));
}

static void summary_merges_frames_without_names(void **state)
{
	struct fake_stack stripped = {
		.stack = {.frame_count = 3},
		.frames = {{STACKD_FRAME_NATIVE, .address = 1, .module = "/lib/z"},
			   {STACKD_FRAME_NATIVE, .address = 2, .module = "/lib/z"},
			   {STACKD_FRAME_PHP, .function = "A\\f", .file = "/\033.php", .line = 3}},
	};
	struct fake_stack elsewhere = stripped;
	const struct fake_sample samples[] = {
		{.stack = &stripped.stack, .values = {999400, 1}},
		{.stack = &elsewhere.stack, .values = {200, 0}},
	};

	(void)state;
	elsewhere.frames[0].address = 9;
	elsewhere.frames[2].line = 4;
	assert_writes("Stacks over 0 ns: 1.00 ms cpu, 1 sample\n\n"
		      "Processes:\n"
		      "   1.00 ms 100.0%  [unknown]\n\n"
		      "Functions:\n"
		      "        in itself       with callees\n"
		      "   1.00 ms 100.0%     1.00 ms 100.0%  [z]\n"
		      "      0 ns   0.0%     1.00 ms 100.0%  A\\f  (\\x1b.php) [php]\n\n"
		      "Stacks:\n"
		      "100.0%  1.00 ms cpu, 1 sample\n"
		      "          [z]\n"
		      "          A\\f  (\\x1b.php) [php]\n",
		      write_all(out, &format_summary, samples, ARRAY_SIZE(samples)));
}

/* Returns the size. gzread() passes on what is not compressed. */
static int write_and_unpack(const struct format *format, const struct fake_sample *sample,
			    char *text, size_t size)
{
	CLEANUP(fclosep) FILE *out = tmpfile();
	gzFile in;
	int length;

	write_all(out, format, sample, 1);
	assert_int_equal(fseek(out, 0, SEEK_SET), 0);
	in = gzdopen(dup(fileno(out)), "r");
	length = gzread(in, text, size);
	assert_int_equal(gzclose(in), Z_OK);
	return length;
}

static void every_format_escapes_every_field(void **state)
{
	static const char name[] = "<!--\033\xff", shown[] = "!--\\";
	static char text[128 * KIB];
	const struct fake_stack hostile = {
		.stack = {.frame_count = 3, .label_count = 1},
		.frames = {{.inlined = true, .function = name, .file = name, .line = 1},
			   {.address = 1, .function = name, .module = name, .build_id = name},
			   {.address = 2, .module = name}},
		.label = {name, name},
	};
	const struct fake_sample sample = {.event = &event,
					   .stack = &hostile.stack,
					   .values = {1, 1},
					   .pid = 10,
					   .comm = name};

	(void)state;
	for (const struct format *const *format = event_formats; *format; format++) {
		int length = write_and_unpack(*format, &sample, text, sizeof(text));

		assert_in_range(length, 1, sizeof(text) - 1);
		assert_non_null(memmem(text, length, shown, strlen(shown)));
		assert_null(memmem(text, length, "-\033", 2));
		assert_true(*format != &format_html || !memmem(text, length, "<!--", 4));
	}
}

static void the_name_beats_the_ending(void **state)
{
	const struct format *const formats[] = {&format_text, &format_json, &format_folded, NULL};

	(void)state;
	assert_ptr_equal(format_choose(formats, NULL, NULL), &format_text);
	assert_ptr_equal(format_choose(formats, NULL, "x"), &format_text);
	assert_ptr_equal(format_choose(formats, NULL, "x.jsonl"), &format_json);
	assert_ptr_equal(format_choose(formats, "folded", "x.json"), &format_folded);
	assert_null(format_choose(formats, "xml", NULL));
}

static void the_summary_names_every_cause(void **state)
{
	struct summary summary = {.samples = 1,
				  .failed = 3,
				  .with_lost_stack = 4,
				  .counters = {.busy = 2, .ring_full = 1}};

	(void)state;
	summary_add_stack(&summary, &odd.stack, 1);
	summary_add_stack(&summary, &(struct stackd_stack){.id = 6, .end = odd.stack.end}, 1);
	summary_add_stack(&summary, &(struct stackd_stack){.end = STACKD_END_COMPLETE}, 2);
	summary_add_stack(&summary, &(struct stackd_stack){.end = 200}, 3);
	summary_add_loss(&summary,
			 &(struct stackd_loss){STACKD_LOST_STACKS, STACKD_LOSS_DAEMON_GONE, 1, 4});
	summary_add_loss(&summary,
			 &(struct stackd_loss){STACKD_LOST_EVENTS, STACKD_LOSS_CLIENT_SLOW, 0, 8});
	assert_writes("stackctl: 93.75% lost; 1 event, 15 lost (8 client_slow, 3 call_failed, "
		      "4 stack_lost); 7 stacks, 2 incomplete "
		      "(1 no_mapping, 1 unknown), 4 lost (4 daemon_gone); 3 calls failed "
		      "(2 busy, 1 ring_full)\n",
		      summary_write(&summary, "event", out));
	distinct_free(&summary.identities);
}

static void the_lost_share_is_never_rounded_to_none_or_all(void **state)
{
	(void)state;
	assert_writes("stackctl: <0.01% lost; 999999 waits, 1 lost (1 table_full); 0 stacks, "
		      "0 incomplete, 0 lost; 0 calls failed\n",
		      summary_write(&(struct summary){.samples = 999999, .without_room = 1}, "wait",
				    out));
	assert_writes(
		"stackctl: 99.99% lost; 1 wait, 999999 lost (999999 unresolved); 0 stacks, "
		"0 incomplete, 0 lost; 0 calls failed\n",
		summary_write(&(struct summary){.samples = 1, .unresolved = 999999}, "wait", out));
}

static void a_stream_counts_the_events_that_never_came(void **state)
{
	const struct fake_sample lost = {.event = &event, .values = {3}, .lost_events = 3};

	(void)state;
	assert_writes(
		"2.000003 \\x1b23456789abcdefg pid 10 tid 11 value 3\n    [lost: 3 events]\n\n",
		write_all(out, &format_text, &lost, 1));
	assert_writes(JSON_HEAD
		      "\"value\":3,\"stack_id\":6,\"count\":3,\"canonical_id\":null,"
		      "\"end\":\"lost\",\"labels\":{},\"labels_cut\":false,\"frames\":[]}\n",
		      write_all(out, &format_json, &lost, 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(text_marks_what_is_uncertain),
		cmocka_unit_test(text_shows_a_gap),
		cmocka_unit_test(json_has_null_for_the_unknown),
		cmocka_unit_test(json_names_the_values_of_a_total),
		cmocka_unit_test(folded_merges_equal_stacks),
		cmocka_unit_test(summary_merges_frames_without_names),
		cmocka_unit_test(every_format_escapes_every_field),
		cmocka_unit_test(the_name_beats_the_ending),
		cmocka_unit_test(the_summary_names_every_cause),
		cmocka_unit_test(the_lost_share_is_never_rounded_to_none_or_all),
		cmocka_unit_test(a_stream_counts_the_events_that_never_came),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
