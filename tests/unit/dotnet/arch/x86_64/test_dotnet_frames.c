#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/unit/dotnet/arch/x86_64/decode.h"
#include "tests/unit/dotnet/sample.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

static void assert_rule(struct unwind_rule rule, enum rule_kind kind, int cfa, int fp)
{
	assert_int_equal(rule.kind, kind);
	assert_int_equal(rule.cfa_offset, cfa);
	assert_int_equal(-rule.fp_offset, -fp);
}

/* push %rbp; push %r15; sub $0x18, %rsp; lea 0x20(%rsp), %rbp */
TEST(test_each_place_in_a_prologue)
{
	struct bytes code =
		BYTES(0x55, 0x41, 0x57, 0x48, 0x83, 0xec, 0x18, 0x48, 0x8d, 0x6c, 0x24, 0x20);
	struct bytes info = BYTES(1, 7, 3, 0, 7, 0x22, 3, 0xf0, 1, 0x50);
	static const int cases[][3] = {{0, 8, 0}, {1, 16, -16}, {3, 24, -16}, {7, 48, -16}};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_rule(rule_by_prologue(code, cases[i][0]), RULE_SP, cases[i][1], cases[i][2]);
		assert_rule(rule_by_unwind_info(info, cases[i][0]), RULE_SP, cases[i][1],
			    cases[i][2]);
	}
	assert_rule(rule_by_prologue(code, 12), RULE_FP, 16, -16);
}

/* push %rbp; lea -0x2000(%rsp), %r11; call; mov %r11, %rsp */
TEST(test_large_frame)
{
	struct bytes code = BYTES(0x55, 0x4c, 0x8d, 0x9c, 0x24, 0, 0xe0, 0xff, 0xff, 0xff, 0x15, 0,
				  0, 0, 0, 0x49, 0x8b, 0xe3);

	assert_rule(rule_by_prologue(code, 15), RULE_SP, 16, -16);
	assert_rule(rule_by_prologue(code, 18), RULE_SP, 0x2010, -16);
	assert_rule(rule_by_unwind_info(BYTES(1, 18, 3, 0, 18, 0x01, 0, 4, 1, 0x50), 18), RULE_SP,
		    0x2010, -16);
}

TEST(test_frame_of_changing_size)
{
	struct bytes info = BYTES(1, 10, 3, 0x25, 10, 0x03, 5, 0x32, 1, 0x50);

	assert_rule(rule_by_unwind_info(info, 50), RULE_FP, 16, -16);
	assert_int_equal(rule_by_unwind_info(BYTES(1, 0, 1, 0, 0, 0x0a), 0).kind, RULE_NONE);
}

TEST(test_epilogues)
{
	const struct {
		struct bytes code;
		int cfa, fp;
	} cases[] = {
		{BYTES(0x5b, 0x41, 0x5f, 0x5d, 0xc3), 32, -16},
		{BYTES(0xc3), 8, 0},
		{BYTES(0x48, 0xff, 0xe0), 8, 0},	     /* a tail call through %rax */
		{BYTES(0xe9, 0, 1, 0, 0), 8, 0},	     /* and one past the function's end */
		{BYTES(0xff, 0xe0), 0, 0},		     /* a switch */
		{BYTES(0xe9, 0xf0, 0xff, 0xff, 0xff), 0, 0}, /* a loop */
		{BYTES(0x48, 0x83, 0xc4, 8, 0xc3), 0, 0},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct dotnet_decoder decoder = decoder_over(cases[i].code, 0x40);

		assert_int_equal(dotnet_decode_epilogue(&decoder, 0x80), cases[i].cfa != 0);
		if (cases[i].cfa)
			assert_rule(dotnet_decoded_rule(&decoder), RULE_SP, cases[i].cfa,
				    cases[i].fp);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_place_in_a_prologue),
		cmocka_unit_test(test_large_frame),
		cmocka_unit_test(test_frame_of_changing_size),
		cmocka_unit_test(test_epilogues),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
