/* The daemon's reply as it is, on one line, but with strings that are safe on a terminal. */
#include "client/cli/base/escape.h"
#include "client/cli/status/report.h"

/* NOLINTNEXTLINE(misc-no-recursion): json-c's parser bounds the depth. */
static void write_value(FILE *out, json_object *value)
{
	const char *separator = "";

	if (json_object_is_type(value, json_type_object)) {
		fputc('{', out);
		json_object_object_foreach(value, key, member) {
			fputs(separator, out);
			escape_json(out, key);
			fputc(':', out);
			write_value(out, member);
			separator = ",";
		}
		fputc('}', out);
	} else if (json_object_is_type(value, json_type_array)) {
		fputc('[', out);
		for (size_t i = 0; i < json_object_array_length(value); i++) {
			fputs(i ? "," : "", out);
			write_value(out, json_object_array_get_idx(value, i));
		}
		fputc(']', out);
	} else if (json_object_is_type(value, json_type_string)) {
		escape_json(out, json_object_get_string(value));
	} else {
		fputs(json_object_to_json_string(value), out);
	}
}

void report_json(FILE *out, json_object *status)
{
	write_value(out, status);
	fputc('\n', out);
}
