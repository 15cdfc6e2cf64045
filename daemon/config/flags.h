/* The command line. It is kept, since its flags override the file again at every reload. */
#pragma once

#include <stdio.h>

#include "daemon/config/config.h"

enum action {
	ACTION_RUN,
	ACTION_CHECK_CONFIG,
	ACTION_HELP,
	ACTION_VERSION,
};

struct flag_value;

struct flags {
	enum action action;
	const char *config_path; /* NULL for the default file, which may be absent */
	struct flag_value *values;
	size_t value_count;
};

/* Borrows `argv`. Release `flags` even after a failure. */
int flags_parse(int argc, char **argv, struct flags *flags, struct config_error *error);
void flags_release(struct flags *flags);
void flags_print_help(FILE *out);

/* The defaults, then the file, then the flags. Sets `error` for every failure. */
int config_load(const struct flags *flags, struct config **out, struct config_error *error);
