#include "client/cli/base/escape.h"

#include "tests/unit/cli/capture.h"

static const struct {
	const char *raw, *text, *json;
} cases[] = {
	{"", "", "\"\""},
	{"std::map<a, b>::at", "std::map<a, b>::at", "\"std::map<a, b>::at\""},
	{"gr\xc3\xbc\xe2\x82\xac\xf0\x9f\x98\x80", "gr\xc3\xbc\xe2\x82\xac\xf0\x9f\x98\x80",
	 "\"gr\xc3\xbc\xe2\x82\xac\xf0\x9f\x98\x80\""},
	{"a\"b\\c", "a\"b\\x5cc", "\"a\\\"b\\\\c\""},
	{"\n\r\t\x7f", "\\x0a\\x0d\\x09\\x7f", "\"\\u000a\\u000d\\u0009\\u007f\""},
	{"\x1b[2J", "\\x1b[2J", "\"\\u001b[2J\""},
	/* The one-character form of ESC [, a line separator, and a right-to-left override. */
	{"\xc2\x9b", "\\xc2\\x9b", "\"\\u009b\""},
	{"\xe2\x80\xa8", "\\xe2\\x80\\xa8", "\"\\u2028\""},
	/* NOLINTNEXTLINE(misc-misleading-bidirectional) */
	{"\xe2\x80\xae", "\\xe2\\x80\\xae", "\"\\u202e\""},
	/* Not UTF-8: stray, cut short, overlong, a surrogate, and past U+10FFFF. */
	{"\xff\x80z", "\\xff\\x80z", "\"\\ufffd\\ufffdz\""},
	{"z\xe2\x82", "z\\xe2\\x82", "\"z\\ufffd\\ufffd\""},
	{"\xc3\"", "\\xc3\"", "\"\\ufffd\\\"\""},
	{"\xc0\xaf", "\\xc0\\xaf", "\"\\ufffd\\ufffd\""},
	{"\xed\xa0\x80", "\\xed\\xa0\\x80", "\"\\ufffd\\ufffd\\ufffd\""},
	{"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80", "\"\\ufffd\\ufffd\\ufffd\\ufffd\""},
};

static void text_stays_text(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_writes(cases[i].text, escape_text(out, cases[i].raw, ""));
	assert_writes("a\\x3bb\\x3b", escape_text(out, "a;b;", ";"));
}

static void json_stays_json(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_writes(cases[i].json, escape_json(out, cases[i].raw));
	assert_writes("null", escape_json(out, NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(text_stays_text),
		cmocka_unit_test(json_stays_json),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
