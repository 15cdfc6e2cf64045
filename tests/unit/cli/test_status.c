/* The status reports, on a reply with names from a later daemon and from a hostile process. */
#include "client/cli/status/report.h"
#include "tests/unit/cli/capture.h"

#define BINARY "{\"path\":\"/a\\\"\\u000a\",\"build_id\":\"\",\"table_bytes\":2097152,\"rows\":3}"

static const char reply[] =
	"{\"version\":\"9\",\"sessions\":[{\"id\":1,\"pid\":2,\"comm\":\"\\u009b\",\"held\":4,"
	"\"counters\":{\"novel\":5}}],\"binaries\":[" BINARY "," BINARY "],"
	"\"gauges\":{\"new-gauge\":6},\"counters\":{\"walk.new\":7},\"later\":[null,true]}";

static char *report(void (*write)(FILE *, json_object *), const char *text)
{
	json_object *status = json_tokener_parse(text);
	char *written = NULL;
	size_t size;
	FILE *out = open_memstream(&written, &size);

	assert_non_null(status);
	write(out, status);
	fclose(out);
	json_object_put(status);
	return written;
}

static void json_keeps_everything(void **state)
{
	CLEANUP(freep) char *text = report(report_json, reply);

	(void)state;
	assert_string_equal(after_prefix(text, reply), "\n");
}

static void text_has_every_number(void **state)
{
	CLEANUP(freep) char *text = report(report_text, reply);

	(void)state;
	assert_non_null(strstr(text, "  \\xc2\\x9b\n          novel=5\n"));
	assert_non_null(strstr(text, "2.0 MiB    0.0 KiB         3  /a\"\\x0a\n"));
	assert_non_null(strstr(text, " 6  new-gauge\n"));
	assert_non_null(strstr(text, " 7  walk.new\n"));
}

static void prometheus_has_valid_names_and_no_repeats(void **state)
{
	CLEANUP(freep) char *text = report(report_prometheus, reply);

	(void)state;
	assert_non_null(strstr(text, "# TYPE stackd_new_gauge gauge\nstackd_new_gauge 6\n"));
	assert_non_null(strstr(text, "_total counter\nstackd_walk_new_total 7\n"));
	assert_non_null(strstr(text, "\nstackd_by_session_novel_total{session=\"1\",pid=\"2\","
				     "comm=\"\\\\xc2\\\\x9b\"} 5\n"));
	assert_string_equal(strstr(text, "\nstackd_by_binary_rows{"),
			    "\nstackd_by_binary_rows{path=\"/a\\\"\\\\x0a\",build_id=\"\"} 6\n");
}

static void fields_of_the_wrong_type_count_as_empty(void **state)
{
	const char *odd = "{\"sessions\":3,\"binaries\":[7],\"counters\":[],\"entries\":{}}";
	CLEANUP(freep) char *text = report(report_text, odd);
	CLEANUP(freep) char *metrics = report(report_prometheus, odd);

	(void)state;
	assert_non_null(strstr(text, "Sessions\n  none\n"));
	assert_null(strstr(metrics, "_total"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(json_keeps_everything),
		cmocka_unit_test(text_has_every_number),
		cmocka_unit_test(prometheus_has_valid_names_and_no_repeats),
		cmocka_unit_test(fields_of_the_wrong_type_count_as_empty),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
