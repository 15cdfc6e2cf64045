/*
 * Command-line options from tables, which also give --help. A command lists groups of options, so
 * that the commands that record stacks share theirs.
 */
#pragma once

#include "client/cli/base/util.h"

struct option_spec {
	const char *name;
	char letter;	      /* 0 for none */
	const char *argument; /* its name in the help; NULL for a flag */
	const char *help;
	/* Stores into `field`. Returns NULL, or what was expected in place of `text`. */
	const char *(*parse)(const char *text, void *field);
	size_t field; /* offset in the group's `values` */
};

struct option_group {
	const struct option_spec *specs; /* ended by a zeroed one */
	void *values;
};

struct usage {
	const char *command;
	const char *text;		   /* what --help prints above the options */
	const struct option_group *groups; /* ended by a zeroed one */
	bool takes_word;
	bool takes_command;
};

struct operands {
	const char *word; /* the argument that is no option, or NULL */
	char **command;	  /* what follows "--", or NULL */
};

/* Returns only if the command should go on: it exits after --help, and after a mistake. */
struct operands options_parse(const struct usage *usage, int argc, char **argv);

/* Parsers, with the type of their field. */
const char *option_flag(const char *text, void *field);	    /* bool */
const char *option_string(const char *text, void *field);   /* const char * */
const char *option_count(const char *text, void *field);    /* uint32_t, from 1 to INT32_MAX */
const char *option_duration(const char *text, void *field); /* uint64_t, in nanoseconds */

/* A whole decimal or 0x number, with no sign or space. */
bool parse_number(const char *text, uint64_t *number);

#define MAX_DEBUG_DIRS 16

/* The options of every command. */
struct common_options {
	const char *socket;
	struct debug_dirs {
		char *paths[MAX_DEBUG_DIRS];
		size_t count;
	} debug_dirs;
	bool verbose;
};

extern const struct option_spec common_option_specs[];
