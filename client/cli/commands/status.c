/* `stackctl status`: what the daemon holds and has counted. */
#include <stackd/stackd.h>

#include "client/cli/base/message.h"
#include "client/cli/base/options.h"
#include "client/cli/commands/commands.h"
#include "client/cli/status/report.h"

static const char help[] =
	"Usage: stackctl status [OPTION...]\n"
	"\n"
	"Shows the daemon's sessions, processes, binaries by memory, gauges and counters.\n";

typedef void report_function(FILE *out, json_object *status);

struct status_options {
	struct common_options common;
	report_function *report;
};

static const char *option_format(const char *text, void *field)
{
	report_function **report = field;

	if (!text || streq(text, "json"))
		*report = report_json;
	else if (streq(text, "text"))
		*report = report_text;
	else if (streq(text, "prometheus"))
		*report = report_prometheus;
	else
		return "text, json or prometheus";
	return NULL;
}

static const struct option_spec option_specs[] = {
	{"format", 'f', "FORMAT", "text (the default), json or prometheus", option_format,
	 offsetof(struct status_options, report)},
	{"json", 0, NULL, "the same as --format json", option_format,
	 offsetof(struct status_options, report)},
	{0},
};

static int show(const struct status_options *options)
{
	struct stackd_opts opts = {.sz = sizeof(opts), .socket_path = options->common.socket};
	CLEANUP(freep) char *reply = stackd_status(&opts);
	json_object *status;

	if (!reply)
		return fail(EXIT_FAILURE, "%s", stackd_last_error());
	status = json_tokener_parse(reply);
	if (!status)
		return fail(EXIT_FAILURE, "the daemon's status is not JSON");
	options->report(stdout, status);
	json_object_put(status);
	return finish_stdout(EXIT_SUCCESS);
}

int status_main(int argc, char **argv)
{
	struct status_options options = {.report = report_text};
	const struct option_group groups[] = {
		{option_specs, &options},
		{common_option_specs, &options.common},
		{0},
	};

	options_parse(&(struct usage){"status", help, .groups = groups}, argc, argv);
	return show(&options);
}
