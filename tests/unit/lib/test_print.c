/* How stackd_print() writes a frame, whatever its names hold. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <locale.h>

#undef fail /* cmocka's */
#include "client/lib/print.h"

static void check(struct stackd_frame frame, bool details, const char *expected)
{
	char text[256] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");

	assert_non_null(out);
	print_frame(out, &frame, details);
	fclose(out);
	assert_string_equal(text, expected);
}

static void details_show_what_is_known(void **state)
{
	struct stackd_frame frame = {.ip = 0x7f10, .address = 0x110, .offset = 8, .line = 3};

	(void)state;
	check(frame, false, "[unknown]");
	check(frame, true, "0x0000000000007f10 [unknown]");
	frame.function = "f";
	frame.module = "/m";
	check(frame, true, "0x0000000000007f10 f+0x8 (/m+0x110)");
	frame.file = "a.c";
	frame.inlined = true;
	check(frame, true, "0x0000000000007f10 f [inlined] (/m+0x110) a.c:3");
	check(frame, false, "f");
}

static void names_stay_text(void **state)
{
	struct stackd_frame frame = {.function = "a b;\\\n\033\xc3\xa9\xc2\x9b\xc3"};

	(void)state;
	check(frame, false, "a b\\x3b\\x5c\\x0a\\x1b\\xc3\\xa9\\xc2\\x9b\\xc3");
	assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
	check(frame, false, "a b\\x3b\\x5c\\x0a\\x1b\xc3\xa9\\xc2\\x9b\\xc3");
	check((struct stackd_frame){.module = "\n", .file = "\t"}, true,
	      "0x0000000000000000 [unknown] (\\x0a) \\x09");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(details_show_what_is_known),
		cmocka_unit_test(names_stay_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
