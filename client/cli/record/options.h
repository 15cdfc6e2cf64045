/* The options of every command that records stacks. */
#pragma once

#include "client/cli/base/options.h"
#include "client/cli/output/format.h"
#include "client/cli/record/target_options.h"

#define DEFAULT_MAX_STACKS 131072
#define MAX_OUTPUTS 8

struct record_options {
	struct common_options common;
	struct target_options target;

	const char *format_name;
	struct output_list {
		struct output_option {
			const char *path; /* NULL for standard output */
			const struct format *format;
		} all[MAX_OUTPUTS];
		size_t count;
	} outputs;
	bool streams;	 /* one of them writes each sample at once */
	bool keeps_time; /* one of them does */
	bool threads;
	uint64_t duration_ns;
	bool lines;
	bool labels;
	struct label_filter {
		const char *wanted[16]; /* each as KEY=VALUE; a stack must have all */
		size_t count;
	} label_filter;
	uint32_t max_depth;
	uint32_t max_stacks;
};

/* For a command that has its `own` options. Returns the argument that is no option, or NULL. */
const char *record_options_parse(struct record_options *options, const char *help,
				 struct option_group own, bool takes_word, int argc, char **argv);

/* Checks the parsed options, and chooses among the command's NULL-ended `formats`. */
int record_options_finish(struct record_options *options, const struct format *const *formats);

#define TOTAL_FORMATS_HELP                                                                    \
	"Formats: summary (the default), folded, json, pprof, html and svg (flame graphs),\n" \
	"and speedscope (a time line).\n"
