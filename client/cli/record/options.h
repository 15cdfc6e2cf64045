/* The options of every command that records stacks. */
#pragma once

#include "client/cli/base/options.h"
#include "client/cli/output/format.h"
#include "client/cli/record/label_filter.h"

#define DEFAULT_MAX_STACKS 65536

struct record_options {
	struct common_options common;

	/* The target: exactly one is set. */
	uint32_t pid;
	const char *cgroup;
	bool all;
	char **command;

	const char *format_name;
	const struct format *format;
	const char *output;
	uint64_t duration_ns;
	bool lines;
	bool labels;
	struct label_filter label_filter;
	uint32_t max_depth;
	uint32_t max_stacks;
};

extern const struct option_spec record_option_specs[];

/* Checks the parsed options, and chooses among the command's NULL-ended `formats`. */
int record_options_finish(struct record_options *options, char **command,
			  const struct format *const *formats);

/* Parses and checks the arguments of a command that gives totals and has its `own` options. */
int record_options_parse(struct record_options *options, const char *help, struct option_group own,
			 int argc, char **argv);

#define TOTAL_FORMATS_HELP \
	"Formats: summary (the default), folded, json, pprof, html (a flame graph).\n"
