/* Walks the file's tokens, and hands each value to its row in the table of settings. */
#include "daemon/config/file.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/config/scanner.h"
#include "daemon/config/settings.h"
#include "daemon/config/suggest.h"

#define MAX_FILE_SIZE (256 * KIB)
#define MAX_KEY 128
#define UTF8_BOM "\xef\xbb\xbf"

struct parser {
	struct scanner scanner;
	struct config *config;
	/* Where each key first stood. A section goes by the row of its first setting. */
	const char *setting_seen[SETTING_COUNT];
	const char *section_seen[SETTING_COUNT];
};

/* Parses one member of an object or one item of a list. */
typedef int item_parser(struct parser *parser, const void *context);

static unsigned int token_form(const struct scanner *scanner)
{
	const char *text = scanner->text;

	if (scanner->type != TOKEN_WORD)
		return scanner->type == TOKEN_STRING ? FORM_STRING : 0;
	if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0)
		return FORM_BOOLEAN;
	if (strcmp(text, "null") == 0)
		return FORM_NULL;
	return isdigit((unsigned char)text[text[0] == '-']) ? FORM_NUMBER : 0;
}

static int unexpected(const struct scanner *scanner, const char *key, const char *expected)
{
	bool is_bare_text = scanner->type == TOKEN_WORD && !token_form(scanner);
	const char *quote = scanner->type == TOKEN_STRING	 ? "\""
			    : scanner->type == TOKEN_PUNCTUATION ? "'"
								 : "";

	return scanner_fail(scanner, "%s%sexpected %s, not %s%s%s%s", key, *key ? ": " : "",
			    expected, quote,
			    scanner->type == TOKEN_END ? "the end of the file" : scanner->text,
			    quote, is_bare_text ? " (text goes in double quotes)" : "");
}

/* From an opening bracket to past `closer`. */
static int parse_items(struct parser *parser, char closer, item_parser *parse, const void *context)
{
	struct scanner *scanner = &parser->scanner;
	int r;

	do {
		r = scanner_advance(scanner);
		if (r == 0 && !scanner_at(scanner, closer))
			r = parse(parser, context);
		if (r < 0)
			return r;
	} while (scanner_at(scanner, ','));
	if (!scanner_at(scanner, closer))
		return unexpected(scanner, "", closer == '}' ? "',' or '}'" : "',' or ']'");
	return scanner_advance(scanner);
}

static int parse_scalar(struct parser *parser, const struct setting *setting, const char *key)
{
	struct scanner *scanner = &parser->scanner;
	const char *text = token_form(scanner) == FORM_NULL ? NULL : scanner->text;
	struct config_error cause;
	int r = setting_parse(setting, text, parser->config, &cause);

	if (r == -EINVAL)
		return scanner_fail(scanner, "%s: %s", key, cause.text);
	return r < 0 ? r : scanner_advance(scanner);
}

struct list {
	const struct setting *setting;
	size_t *count;
};

static int parse_list_item(struct parser *parser, const void *context)
{
	const struct list *list = context;
	char key[MAX_KEY];

	snprintf(key, sizeof(key), "%s[%zu]", list->setting->key, (*list->count)++);
	if (parser->scanner.type != TOKEN_STRING)
		return unexpected(&parser->scanner, key, "a string");
	return parse_scalar(parser, list->setting, key);
}

static int parse_value(struct parser *parser, const struct setting *setting)
{
	struct scanner *scanner = &parser->scanner;
	size_t count = 0;

	if (setting->type->forms & FORM_LIST) {
		/* The file's list replaces the default one. */
		int r = setting_parse(setting, NULL, parser->config, scanner->error);

		if (r < 0)
			return r;
		if (scanner_at(scanner, '['))
			return parse_items(parser, ']', parse_list_item,
					   &(struct list){setting, &count});
	}
	if (!(token_form(scanner) & setting->type->forms))
		return unexpected(scanner, setting->key, setting->type->expected);
	return parse_scalar(parser, setting, setting->key);
}

/* The setting called `key`, or the first in the section called so. */
static const struct setting *find_setting(const char *key)
{
	size_t length = strlen(key);

	for (const struct setting *s = settings; s < settings + SETTING_COUNT; s++)
		if (strncmp(s->key, key, length) == 0 && (!s->key[length] || s->key[length] == '.'))
			return s;
	return NULL;
}

static int unknown_key(const struct scanner *scanner, const char *key)
{
	struct suggestion suggestion = {.typed = key};
	char sections[SETTING_COUNT][MAX_KEY];

	for (size_t i = 0; i < SETTING_COUNT; i++) {
		const char *known = settings[i].key;

		suggestion_offer(&suggestion, known);
		snprintf(sections[i], MAX_KEY, "%.*s", (int)strcspn(known, "."), known);
		if (!strchr(key, '.'))
			suggestion_offer(&suggestion, sections[i]);
	}
	if (!suggestion.best)
		return scanner_fail(scanner, "%s: unknown key; stackd.json(5) lists the keys", key);
	return scanner_fail(scanner, "%s: unknown key; did you mean \"%s\"?", key, suggestion.best);
}

/* From a key to its value. */
static int pass_key(struct scanner *scanner, const char *key, const char **seen)
{
	int r;

	if (*seen)
		return scanner_fail(scanner, "%s: duplicate key; the first is on line %u", key,
				    scanner_place(scanner, *seen).line);
	*seen = scanner->position;
	r = scanner_advance(scanner);
	if (r < 0)
		return r;
	return scanner_at(scanner, ':') ? scanner_advance(scanner)
					: unexpected(scanner, key, "':'");
}

static int parse_member(struct parser *parser, const void *context)
{
	struct scanner *scanner = &parser->scanner;
	const char *section = context, **seen;
	const struct setting *setting;
	char key[MAX_KEY];
	bool is_section;
	int r;

	if (scanner->type != TOKEN_STRING)
		return unexpected(scanner, section, "a key or '}'");
	snprintf(key, sizeof(key), "%s%s%s", section, *section ? "." : "", scanner->text);
	setting = find_setting(key);
	if (!setting)
		return unknown_key(scanner, key);

	is_section = strcmp(setting->key, key) != 0;
	seen = is_section ? parser->section_seen : parser->setting_seen;
	r = pass_key(scanner, key, &seen[setting - settings]);
	if (r < 0)
		return r;
	if (!is_section)
		return parse_value(parser, setting);
	if (!scanner_at(scanner, '{'))
		return unexpected(scanner, key, "an object of rules");
	return parse_items(parser, '}', parse_member, key);
}

static int parse_document(struct parser *parser)
{
	struct scanner *scanner = &parser->scanner;
	int r = scanner_advance(scanner);

	if (r < 0 || scanner->type == TOKEN_END)
		return r;
	if (!scanner_at(scanner, '{'))
		return scanner_fail(scanner, "expected '{': the file holds one JSON object");
	r = parse_items(parser, '}', parse_member, "");
	if (r == 0 && scanner->type != TOKEN_END)
		return scanner_fail(scanner, "the file goes on after its closing '}'");
	return r;
}

int config_parse(struct config *config, const char *file_name, const char *text, size_t size,
		 struct config_error *error)
{
	struct parser parser = {
		.config = config,
		.scanner = {.file_name = file_name,
			    .start = text,
			    .end = text + size,
			    .error = error},
	};
	struct scanner *scanner = &parser.scanner;
	int r;

	if (size >= strlen(UTF8_BOM) && memcmp(text, UTF8_BOM, strlen(UTF8_BOM)) == 0)
		scanner->start += strlen(UTF8_BOM);
	scanner->next = scanner->start;
	scanner->position = memchr(text, '\0', size);
	if (scanner->position)
		return scanner_fail(scanner,
				    "found a NUL byte; if the file is UTF-16, save it as UTF-8");
	r = parse_document(&parser);
	scanner_release(scanner);
	return r;
}

static int cannot_read(const char *path, int cause, struct config_error *error)
{
	config_fail(error, "cannot read %s: %s", path, strerror(-cause));
	return cause;
}

int config_read_file(struct config *config, const char *path, struct config_error *error)
{
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	CLEANUP(freep) char *text = NULL;
	struct stat status;
	size_t size = 0;
	ssize_t got;

	if (fd < 0 || fstat(fd, &status) < 0)
		return cannot_read(path, -errno, error);
	if (S_ISFIFO(status.st_mode))
		return config_fail(error, "%s is a pipe, which a reload could not read again",
				   path);
	text = malloc(MAX_FILE_SIZE + 1);
	if (!text)
		return -ENOMEM;
	while ((got = read(fd, text + size, MAX_FILE_SIZE + 1 - size)) > 0)
		size += (size_t)got;
	if (got < 0)
		return cannot_read(path, -errno, error);
	if (size > MAX_FILE_SIZE)
		return config_fail(error, "%s is larger than the limit of %d KiB", path,
				   (int)(MAX_FILE_SIZE / KIB));
	return config_parse(config, path, text, size, error);
}
