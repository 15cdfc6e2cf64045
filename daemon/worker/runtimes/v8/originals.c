#include "daemon/worker/runtimes/v8/originals.h"

#include <ctype.h>

/* Of one generation of maps. The texts that wait may take twice as much. */
#define CAP (64 * MIB)

#define URL_KEY " sourceMappingURL="

/* `line` ends with a NUL. The comment may follow code, but not lie in a string. */
static char *url_in_line(char *line)
{
	char *url = NULL;

	for (char *key = line; (key = strstr(key, URL_KEY)); key++) {
		if (key - line >= 3 && key[-3] == '/' && strchr("/*", key[-2]) &&
		    strchr("#@", key[-1]))
			url = key + strlen(URL_KEY);
	}
	return url && !strpbrk(url, "\"'`") ? url : NULL;
}

/* Only the comments at the end of the text count. Returns 0 for none. */
static size_t find_url(struct buffer *text)
{
	char *start = (char *)text->data;

	for (size_t end = text->size; end;) {
		char *line, *url, after;

		while (end && isspace((uint8_t)start[end - 1]))
			end--;
		line = memrchr(start, '\n', end) ?: start;
		after = start[end];
		start[end] = '\0';
		url = url_in_line(line);
		start[end] = after;
		if (url)
			return url - start;
		if (!starts_with(line + strspn(line, " \t\n"), "//"))
			break;
		end = line - start;
	}
	return 0;
}

static size_t size_of(const struct v8_original *original)
{
	return sizeof(*original) + original->text.capacity + source_map_size(&original->map);
}

static void free_original(void *entry)
{
	struct v8_original *original = entry;

	buffer_release(&original->text);
	source_map_release(&original->map);
	free(original);
}

static void stop_waiting(struct v8_originals *originals, struct v8_original *original)
{
	tagged_take(&originals->waiting, original->key.tag);
	originals->waiting_size -= sizeof(*original) + original->text.capacity;
}

static void drop_waiting(struct v8_originals *originals)
{
	while (originals->waiting) {
		struct v8_original *original =
			CONTAINER_OF(originals->waiting, struct v8_original, key);

		stop_waiting(originals, original);
		free_original(original);
	}
}

bool v8_originals_add(struct v8_originals *originals, uint64_t tag, struct buffer *text)
{
	struct v8_original *original = tagged_take(&originals->settled.previous, tag);
	bool drops = originals->waiting_size > 2 * CAP;
	size_t url;

	if (original) {
		originals->settled.previous_size -= size_of(original);
		generations_add(&originals->settled, &original->key, size_of(original));
	}
	if (tagged_find(originals->settled.current, tag) || tagged_find(originals->waiting, tag) ||
	    buffer_append(text, "", 1) < 0)
		return false;
	text->size--;
	url = find_url(text);
	original = url ? malloc(sizeof(*original)) : NULL;
	if (!original)
		return false;
	if (drops)
		drop_waiting(originals);
	*original = (struct v8_original){.key.tag = tag, .text = *text, .url = url};
	*text = (struct buffer){0};
	tagged_add(&originals->waiting, &original->key);
	originals->waiting_size += size_of(original);
	return generations_advance(&originals->settled, CAP, free_original) || drops;
}

void v8_originals_settle(struct v8_originals *originals, struct v8_original *original)
{
	stop_waiting(originals, original);
	buffer_release(&original->text);
	generations_add(&originals->settled, &original->key, size_of(original));
}

const struct source_map *v8_originals_find(const struct v8_originals *originals, uint64_t tag)
{
	const struct v8_original *original = generations_find(&originals->settled, tag);

	return original ? &original->map : NULL;
}

size_t v8_originals_size(const struct v8_originals *originals)
{
	return originals->waiting_size + generations_size(&originals->settled);
}

void v8_originals_release(struct v8_originals *originals)
{
	drop_waiting(originals);
	generations_release(&originals->settled, free_original);
}
