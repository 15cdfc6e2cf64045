#include "daemon/worker/runtimes/v8/sources.h"

#include "daemon/base/utf8.h"
#include "daemon/worker/protocol/file_version.h"
#include "daemon/worker/runtimes/v8/text.h"
#include "daemon/worker/runtimes/v8/url.h"

#define DATA_URL "data:"
#define BASE64_MARK ";base64,"
#define NODE_URL "node:"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

uint64_t v8_file_stamp(const struct elf_file *file)
{
	uint64_t words[sizeof(Elf64_Ehdr) / sizeof(uint64_t)] = {0}, stamp = file->size;

	elf_file_read(file, 0, words, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		stamp = tag_mix(stamp, words[i]);
	return stamp;
}

static bool make_room(struct buffer *buffer, uint64_t size)
{
	if (size > V8_MAX_SOURCE ||
	    array_reserve(&buffer->data, &buffer->capacity, size + 1, 1) < 0)
		return false;
	buffer->size = size;
	buffer->data[size] = '\0';
	return true;
}

static bool read_embedded(const struct v8_store *store, int fd, uint64_t bias,
			  const struct v8_symbol_record *piece, struct buffer *out)
{
	CLEANUP(elf_file_close) struct elf_file file = {0};
	uint64_t address = piece->address - bias - (uint64_t)piece->offset * piece->unit_size;

	return elf_file_open(fd, &file) == 0 && v8_file_stamp(&file) == store->info.file_stamp &&
	       make_room(out, (uint64_t)piece->total * piece->unit_size) &&
	       elf_file_read_at(&file, address, out->data, out->size) == out->size;
}

/* Takes a character off the front of NUL-ended UTF-8. */
static uint32_t take_character(const uint8_t **text)
{
	size_t length = utf8_char_length((const char *)*text);
	uint32_t point = *(*text)++;

	if (length < 2)
		return length ? point : REPLACEMENT_CHARACTER;
	for (point &= 0x7f >> length; --length;)
		point = point << 6 | (*(*text)++ & 0x3f);
	return point;
}

/*
 * Fills `out` with units of `unit_size`, of which those of one byte are as v8_text_narrow() gives
 * them. Returns whether the text has just that many.
 */
static bool decode(const uint8_t *text, const uint8_t *end, size_t unit_size, struct buffer *out)
{
	size_t at = 0;

	while (text < end) {
		uint32_t point = take_character(&text), beyond = point - 0x10000;
		uint16_t units[] = {point < 0x10000 ? point : 0xd800 | beyond >> 10,
				    0xdc00 | (beyond & 0x3ff)};

		for (size_t i = 0; i < (point < 0x10000 ? 1 : 2); i++, at += unit_size) {
			if (unit_size > out->size - at)
				return false;
			if (unit_size == 1)
				out->data[at] = v8_text_narrow(units[i]);
			else
				memcpy(out->data + at, &units[i], unit_size);
		}
	}
	return at == out->size;
}

static bool read_file(int fd, struct buffer *out)
{
	struct file_version version = {0};

	return file_version_read(fd, &version) == 0 && make_room(out, version.stamp.size) &&
	       pread(fd, out->data, out->size, 0) == (ssize_t)out->size;
}

/* Returns whether the file has that many units. The runtime may have dropped a byte order mark. */
static bool read_units(int fd, uint64_t count, size_t unit_size, struct buffer *out)
{
	CLEANUP(buffer_release) struct buffer file = {0};

	return read_file(fd, &file) && make_room(out, count * unit_size) &&
	       (decode(file.data, file.data + file.size, unit_size, out) ||
		(starts_with((char *)file.data, BYTE_ORDER_MARK) &&
		 decode(file.data + strlen(BYTE_ORDER_MARK), file.data + file.size, unit_size,
			out)));
}

static bool read_bytes(void *ctx, uint64_t address, void *out, size_t size)
{
	memcpy(out, ((const struct buffer *)ctx)->data + address, size);
	return true;
}

/* The file may have been edited since, or a loader may have transformed it. */
static bool read_script(int fd, const struct v8_symbol_record *piece, struct buffer *out)
{
	return read_units(fd, piece->total, piece->unit_size, out) &&
	       v8_text_digest(&(struct memory){read_bytes, out}, 0, out->size) == piece->digest;
}

int v8_find_source(struct v8_store *store, const struct inspected_process *process,
		   const char *name)
{
	const struct v8_symbol_record *piece = v8_store_find_unread(store, name);
	bool is_embedded = starts_with(name, NODE_URL), found;
	CLEANUP(buffer_release) struct buffer source = {0};
	struct given_file file;
	char path[PATH_MAX];
	int r;

	if (!piece)
		return false;
	r = process->find_file(process->ctx,
			       is_embedded ? INSPECT_RUNTIME_FILE : url_script_path(name, path),
			       &file);
	if (r == -EINPROGRESS)
		return r;
	found = r == 0 &&
		(is_embedded ? read_embedded(store, file.fd, process->bias, piece, &source)
			     : read_script(file.fd, piece, &source));
	v8_store_settle_unread(store, piece->tag,
			       (struct bytes){source.data, found ? source.size : 0});
	return found;
}

/* A map that lies beside another text than the one that runs is from a later build. */
static int check_script(const struct inspected_process *process, const char *path,
			struct v8_original *original)
{
	CLEANUP(buffer_release) struct buffer text = {0};
	struct given_file file;
	int r = original->is_on_disk ? 0 : process->find_file(process->ctx, path, &file);

	if (r == 0 && !original->is_on_disk)
		original->is_on_disk = read_units(file.fd, original->text.size, 1, &text) &&
				       !memcmp(text.data, original->text.data, text.size);
	return r ?: original->is_on_disk ? 0 : -ESTALE;
}

/* Some tools leave the spaces in a file's name as they are. */
static char *copy_url(const struct v8_original *original)
{
	const char *url = (const char *)original->text.data + original->url;
	size_t length = strcspn(url, "\r\n*");

	while (length && strchr(" \t", url[length - 1]))
		length--;
	return strndup(url, length);
}

static int read_source_map(const struct inspected_process *process, const struct v8_item *script,
			   struct v8_original *original)
{
	const char *name = (const char *)script->fields[V8_NAME].data, *map_path;
	struct generated_text text = {{original->text.data, original->text.size},
				      script->fields[V8_SOURCE]};
	CLEANUP(freep) char *url = copy_url(original);
	char *data = url && starts_with(url, DATA_URL) ? strstr(url, BASE64_MARK) : NULL;
	CLEANUP(buffer_release) struct buffer json = {0};
	char script_room[PATH_MAX], map_room[PATH_MAX];
	const char *path = url_script_path(name ?: "", script_room);
	struct given_file file;
	int r;

	if (data) {
		base64_decode(data + strlen(BASE64_MARK));
		return source_map_parse(data + strlen(BASE64_MARK), path, text, &original->map);
	}
	if (!url)
		return -ENOMEM;
	map_path = url_resolve(path, url, map_room);
	r = check_script(process, path, original)
		    ?: process->find_file(process->ctx, map_path, &file);
	return r
		       ?: read_file(file.fd, &json) && source_map_parse((char *)json.data, map_path,
									text, &original->map);
}

int v8_find_source_map(struct v8_store *store, const struct inspected_process *process,
		       const char *name)
{
	struct v8_item script;
	struct v8_original *original = v8_store_find_waiting(store, name, &script);
	int r = original ? read_source_map(process, &script, original) : 0;

	if (!original || r == -EINPROGRESS)
		return r;
	v8_originals_settle(&store->originals, original);
	return true;
}
