#include "daemon/worker/runtimes/v8/versions.h"

#include <ctype.h>

#include "daemon/base/cursor.h"

#define PIECE_SIZE (64 * KIB)
#define MAX_TEXT 64
#define MAX_SEARCHED (128 * MIB)

/* These tell V8's version from addresses and from the ids in certificates. */
#define MIN_MAJOR 7
#define MAX_MAJOR 39
#define MAX_MINOR 9
#define MIN_BUILD 20

/* Takes up to three digits. */
static unsigned take_number(struct cursor *text)
{
	unsigned number = 0, digits = 0;

	for (; digits < 3 && text->left && isdigit(*text->at); digits++)
		number = number * 10 + cursor_u8(text) - '0';
	if (!digits)
		cursor_fail(text);
	return number;
}

static bool take_version(struct cursor *text, struct v8_version *out)
{
	out->major = take_number(text);
	out->minor = cursor_accept(text, '.') ? take_number(text) : 0;
	if (!cursor_accept(text, '.'))
		return false;
	out->patch = take_number(text);
	return !text->failed && out->major;
}

static bool take_own_version(struct cursor *text, struct v8_version *out)
{
	if (!take_version(text, out) || out->major < MIN_MAJOR || out->major > MAX_MAJOR ||
	    out->minor > MAX_MINOR || out->patch < MIN_BUILD)
		return false;
	out->patch = 0;
	if (cursor_accept(text, '.'))
		take_number(text);
	return cursor_accept(text, '\0') || cursor_accept(text, '-');
}

/* Looks at each dot that has one or two digits before it, and the prefix before those. */
static struct v8_version search(const struct elf_file *file, struct bytes prefix,
				bool (*take)(struct cursor *, struct v8_version *))
{
	struct extent constants = elf_file_section_named(file, ".rodata");
	struct v8_version version;
	uint8_t piece[PIECE_SIZE];
	size_t size = sizeof(piece);

	for (uint64_t at = 0; size == sizeof(piece) && at < MAX_SEARCHED; at += size - MAX_TEXT) {
		const uint8_t *end, *dot = piece + prefix.size + 1;

		size = elf_file_read_some(file, constants, at, piece, sizeof(piece));
		end = piece + size;
		while (++dot < end && (dot = memchr(dot, '.', end - dot))) {
			const uint8_t *start = dot - 1 - (isdigit(dot[-2]) != 0);
			struct cursor text = cursor_over((struct bytes){start, end - start});

			if (!memcmp(start - prefix.size, prefix.data, prefix.size) &&
			    take(&text, &version) && (text.left || size < sizeof(piece)))
				return version;
		}
	}
	return (struct v8_version){0};
}

struct v8_version v8_find_own_version(const struct elf_file *file)
{
	return search(file, (struct bytes){(const uint8_t *)"", 1}, take_own_version);
}

struct v8_version v8_find_version_after(const struct elf_file *file, const char *text)
{
	return search(file, (struct bytes){(const uint8_t *)text, strlen(text)}, take_version);
}
