/*
 * Splits a config file into JSON's tokens, skipping comments. json-c's own parser can't be used for
 * the whole file: it forgets where a value stood, and silently keeps the last of two equal keys.
 * It does decode the strings.
 */
#pragma once

#include "daemon/config/config.h"

enum token_type {
	TOKEN_END,
	TOKEN_PUNCTUATION,
	TOKEN_STRING,
	TOKEN_WORD, /* anything else: a number, true, false, null, or a mistake */
};

struct scanner {
	const char *file_name;
	const char *start, *next, *end;
	struct config_error *error;

	/* The current token. */
	enum token_type type;
	const char *position;
	char *text; /* decoded, if a string */
};

struct text_place {
	unsigned int line, column;
};

/* Moves to the next token. */
int scanner_advance(struct scanner *scanner);
bool scanner_at(const struct scanner *scanner, char punctuation);
void scanner_release(struct scanner *scanner);

/* Counts from 1, and columns in characters, as editors do. */
struct text_place scanner_place(const struct scanner *scanner, const char *position);

/* Reports an error at the current token, and returns -EINVAL. */
int scanner_fail(const struct scanner *scanner, const char *format, ...) PRINTF(2);
