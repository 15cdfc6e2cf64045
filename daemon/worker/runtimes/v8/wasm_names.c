#include "daemon/worker/runtimes/v8/wasm_names.h"

#include <sys/param.h>

#include "daemon/base/cursor.h"

#define MODULE_HEADER_SIZE 8
#define CUSTOM_SECTION 0
#define FUNCTION_NAMES 1
#define NAME_SECTION "name"

#define MAX_SECTIONS 4096
#define MAX_LIST (32 * MIB)
#define MAX_FUNCTIONS (1 << 21) /* V8 allows a million, and as many imports */

/* A part of the module that is in the process. */
struct part {
	uint64_t at, end;
};

/* Sections and subsections both have an id and a size. */
static int find_section(const struct memory *memory, struct part *within, uint8_t wanted_id,
			const char *wanted_name)
{
	for (int i = 0; i < MAX_SECTIONS && within->at < within->end; i++) {
		uint8_t start[16] = {0}, id;
		struct bytes read = {start, MIN(sizeof(start), within->end - within->at)}, name;
		struct cursor header = cursor_over(read);
		uint64_t size, end;

		if (!memory_read(memory, within->at, start, read.size))
			return -EIO;
		id = cursor_u8(&header);
		size = (uint32_t)cursor_uleb(&header);
		end = within->at + (read.size - header.left) + size;
		if (header.failed || end > within->end || end < within->at)
			break;
		name = wanted_name ? cursor_block(&header) : (struct bytes){0};
		within->at += read.size - header.left;
		if (id == wanted_id && within->at <= end &&
		    (!wanted_name || (name.size == strlen(wanted_name) &&
				      !memcmp(name.data, wanted_name, name.size)))) {
			within->end = end;
			return 0;
		}
		within->at = end;
	}
	return -ENOENT;
}

/* As in V8, the first name of a function counts. */
static bool add_offset(struct buffer *offsets, uint64_t function, uint32_t offset)
{
	size_t at = function * sizeof(offset), end = at + sizeof(offset);

	if (array_reserve(&offsets->data, &offsets->capacity, end, 1) < 0)
		return false;
	if (end > offsets->size) {
		memset(offsets->data + offsets->size, 0, end - offsets->size);
		offsets->size = end;
	}
	if (!bytes_number((struct bytes){offsets->data, offsets->size}, at, sizeof(offset)))
		memcpy(offsets->data + at, &offset, sizeof(offset));
	return true;
}

static bool index_list(struct v8_wasm_names *names)
{
	struct cursor list = cursor_over((struct bytes){names->list.data, names->list.size});

	for (uint64_t count = cursor_uleb(&list); count && list.left; count--) {
		uint64_t function = cursor_uleb(&list);
		uint32_t offset = names->list.size - list.left;

		cursor_block(&list);
		if (!list.failed && function < MAX_FUNCTIONS &&
		    !add_offset(&names->offsets, function, offset))
			return false;
	}
	return true;
}

bool v8_wasm_names_read(struct v8_wasm_names *names, const struct memory *memory, uint64_t address,
			uint64_t size)
{
	struct part part = {address + MODULE_HEADER_SIZE, address + size};
	int r = find_section(memory, &part, CUSTOM_SECTION, NAME_SECTION)
			?: find_section(memory, &part, FUNCTION_NAMES, NULL);

	if (r < 0 || part.end - part.at > MAX_LIST)
		return r != -EIO;
	names->list.data = malloc(part.end - part.at + 1);
	if (!names->list.data)
		return false;
	names->list.size = names->list.capacity = part.end - part.at;
	return memory_read(memory, part.at, names->list.data, names->list.size) &&
	       index_list(names);
}

struct bytes v8_wasm_names_find(const struct v8_wasm_names *names, uint32_t function)
{
	uint32_t offset = bytes_number((struct bytes){names->offsets.data, names->offsets.size},
				       (uint64_t)function * sizeof(offset), sizeof(offset));
	struct cursor name =
		cursor_from((struct bytes){names->list.data, names->list.size}, offset);

	return offset ? cursor_block(&name) : (struct bytes){0};
}

void v8_wasm_names_release(struct v8_wasm_names *names)
{
	buffer_release(&names->list);
	buffer_release(&names->offsets);
}
