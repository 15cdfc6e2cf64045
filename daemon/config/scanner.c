#include "daemon/config/scanner.h"

#include <json-c/json.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "daemon/base/utf8.h"

#define PUNCTUATION "{}[]:,"
#define BLANKS " \t\r\n"

DEFINE_CLEANUP(json_tokener *, json_tokener_free)

static bool is_one_of(char c, const char *set)
{
	return c && strchr(set, c);
}

static bool next_is(const struct scanner *scanner, const char *text)
{
	size_t length = strlen(text);

	return (size_t)(scanner->end - scanner->next) >= length &&
	       memcmp(scanner->next, text, length) == 0;
}

static bool at_comment(const struct scanner *scanner)
{
	return next_is(scanner, "#") || next_is(scanner, "//") || next_is(scanner, "/*");
}

static int skip_comment(struct scanner *scanner)
{
	if (!next_is(scanner, "/*")) {
		while (scanner->next < scanner->end && !is_one_of(*scanner->next, "\r\n"))
			scanner->next++;
		return 0;
	}
	for (scanner->next += 2; !next_is(scanner, "*/"); scanner->next++)
		if (scanner->next == scanner->end)
			return scanner_fail(scanner, "this comment is never closed with */");
	scanner->next += 2;
	return 0;
}

static int skip_blanks(struct scanner *scanner)
{
	int r = 0;

	while (r == 0) {
		scanner->position = scanner->next;
		if (at_comment(scanner))
			r = skip_comment(scanner);
		else if (scanner->next < scanner->end && is_one_of(*scanner->next, BLANKS))
			scanner->next++;
		else
			break;
	}
	return r;
}

static bool is_utf8(const char *text)
{
	while (*text && utf8_char_length(text))
		text += utf8_char_length(text);
	return !*text;
}

static int decode_string(struct scanner *scanner)
{
	CLEANUP(json_tokener_freep) json_tokener *tokener = json_tokener_new();
	json_object *string;
	bool has_nul;

	if (!tokener)
		return -ENOMEM;
	string = json_tokener_parse_ex(tokener, scanner->position,
				       (int)(scanner->next - scanner->position));
	if (!string)
		return scanner_fail(scanner, "this string has a bad escape; a backslash is \\\\");
	has_nul = strlen(json_object_get_string(string)) !=
		  (size_t)json_object_get_string_len(string);
	scanner->text = strdup(json_object_get_string(string));
	json_object_put(string);
	if (has_nul)
		return scanner_fail(scanner, "a string can't hold \\u0000");
	if (!scanner->text)
		return -ENOMEM;
	if (!is_utf8(scanner->text))
		return scanner_fail(scanner, "this string is not UTF-8: save the file as UTF-8");
	return 0;
}

static int scan_string(struct scanner *scanner)
{
	bool escaped = false;

	scanner->type = TOKEN_STRING;
	for (scanner->next++; scanner->next < scanner->end && !is_one_of(*scanner->next, "\r\n");) {
		char c = *scanner->next++;

		if (c == '"' && !escaped)
			return decode_string(scanner);
		escaped = c == '\\' && !escaped;
	}
	return scanner_fail(scanner, "this string is not closed on its line");
}

int scanner_advance(struct scanner *scanner)
{
	int r;

	scanner_release(scanner);
	r = skip_blanks(scanner);
	if (r < 0)
		return r;

	if (scanner->next == scanner->end) {
		scanner->type = TOKEN_END;
	} else if (*scanner->next == '"') {
		return scan_string(scanner);
	} else if (is_one_of(*scanner->next, PUNCTUATION)) {
		scanner->type = TOKEN_PUNCTUATION;
		scanner->next++;
	} else {
		scanner->type = TOKEN_WORD;
		while (scanner->next < scanner->end && !at_comment(scanner) &&
		       !is_one_of(*scanner->next, PUNCTUATION BLANKS "\""))
			scanner->next++;
	}
	scanner->text = strndup(scanner->position, (size_t)(scanner->next - scanner->position));
	return scanner->text ? 0 : -ENOMEM;
}

bool scanner_at(const struct scanner *scanner, char punctuation)
{
	return scanner->type == TOKEN_PUNCTUATION && *scanner->position == punctuation;
}

void scanner_release(struct scanner *scanner)
{
	free(TAKE_PTR(scanner->text));
}

struct text_place scanner_place(const struct scanner *scanner, const char *position)
{
	struct text_place place = {1, 1};

	for (const char *c = scanner->start; c < position; c++) {
		if (*c == '\n' || (*c == '\r' && (c + 1 == scanner->end || c[1] != '\n')))
			place = (struct text_place){place.line + 1, 1};
		else if ((*c & 0xc0) != 0x80)
			place.column++;
	}
	return place;
}

int scanner_fail(const struct scanner *scanner, const char *format, ...)
{
	struct text_place place = scanner_place(scanner, scanner->position);
	struct config_error cause;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cause.text, sizeof(cause.text), format, arguments);
	va_end(arguments);
	return config_fail(scanner->error, "%s:%u:%u: %s", scanner->file_name, place.line,
			   place.column, cause.text);
}
