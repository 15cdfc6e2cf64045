#include "daemon/worker/runtimes/go/types.h"

#include <sys/param.h>

#define KIND_MASK 31
#define KIND_MAP 21
#define KIND_SLICE 23
#define KIND_STRING 24
#define KIND_STRUCT 25
#define MAX_FIELDS 256
#define MAX_NAME 32
#define MAX_TYPES_SIZE (1024 * MIB)

/* This and GO_MAX_G_SIZE spare most structures a look at their names. */
#define MIN_G_SIZE 256

#define SLICE_SIZE (3 * sizeof(uint64_t))
#define MAX_NESTING 4

/* abi.Type, and what follows it for a pointer, a slice or a structure. */
struct type {
	uint64_t size, pointer_bytes;
	uint32_t hash;
	uint8_t flags, align, field_align, kind;
	uint64_t equal, gc_data;
	uint32_t name, pointer_to_this;
	uint64_t element; /* of a pointer or a slice */
	uint64_t fields, field_count;
};

struct field {
	uint64_t name, type, offset;
};

/* A name is a byte of flags, its length and its text. */
static bool name_is(const struct go_binary *binary, uint64_t address, const char *wanted)
{
	uint8_t name[2 + MAX_NAME];
	size_t length = strlen(wanted);

	return elf_file_read_at(binary->file, address, name, 2 + length) == 2 + length &&
	       name[1] == length && !memcmp(name + 2, wanted, length);
}

/* The offset is UINT64_MAX if the structure has no such field. */
static struct field find_field(const struct go_binary *binary, uint64_t type, const char *name)
{
	uint64_t at = go_pointer_at(&binary->pointers, type + offsetof(struct type, fields));
	uint64_t count =
		go_pointer_at(&binary->pointers, type + offsetof(struct type, field_count));
	struct field field;

	for (uint64_t i = 0; i < count && i < MAX_FIELDS; i++, at += sizeof(field)) {
		if (name_is(binary, go_pointer_at(&binary->pointers, at), name) &&
		    elf_file_read_at(binary->file, at, &field, sizeof(field)) == sizeof(field)) {
			field.type =
				go_pointer_at(&binary->pointers, at + offsetof(struct field, type));
			return field;
		}
	}
	return (struct field){.offset = UINT64_MAX};
}

/* Zeros if it can't be read. */
static struct type type_at(const struct go_binary *binary, uint64_t address)
{
	struct type type = {0};

	elf_file_read_at(binary->file, address, &type, sizeof(type));
	type.kind &= KIND_MASK;
	return type;
}

static uint64_t element_of(const struct go_binary *binary, uint64_t type)
{
	return go_pointer_at(&binary->pointers, type + offsetof(struct type, element));
}

static uint64_t type_of_field(const struct go_binary *binary, uint64_t type, unsigned int index)
{
	uint64_t fields = go_pointer_at(&binary->pointers, type + offsetof(struct type, fields));

	return go_pointer_at(&binary->pointers,
			     fields + index * sizeof(struct field) + offsetof(struct field, type));
}

/* The range of addresses that has all types. Their names count from its start. */
struct types {
	uint64_t start, size;
};

struct search {
	const struct go_binary *binary;
	struct types types;
	const char *name; /* a type shares its name with the pointer to it */
	uint64_t min_size, max_size;
	uint64_t recent[2];
	uint64_t address;
};

/* Takes the last of a type's first three words, which have its size and its kind. */
static int match_type(void *ctx, const void *entry, uint64_t index)
{
	struct search *search = ctx;
	uint64_t size = search->recent[index % 2];
	uint8_t kind =
		((const uint8_t *)entry)[offsetof(struct type, kind) % sizeof(size)] & KIND_MASK;

	memcpy(&search->recent[index % 2], entry, sizeof(size));
	if (size < search->min_size || size > search->max_size ||
	    (kind != KIND_STRUCT && kind != KIND_MAP))
		return 0;
	search->address = search->types.start + (index - 2) * sizeof(size);
	return name_is(search->binary,
		       search->types.start + type_at(search->binary, search->address).name,
		       search->name);
}

static uint64_t find_type(struct search search)
{
	struct extent extent = elf_file_extent_at(search.binary->file, search.types.start);

	extent.size = MIN(extent.size, search.types.size);
	return elf_file_scan(search.binary->file, extent, sizeof(uint64_t), match_type, &search) > 0
		       ? search.address
		       : 0;
}

/* In moduledata the end of the types comes one or two words after their start. */
static uint64_t find_g(const struct go_binary *binary, struct types *types)
{
	uint64_t allowance = MAX_TYPES_SIZE, g = 0;

	for (size_t i = 0; !g && i + 2 < GO_MOVING_WORDS; i++) {
		const uint64_t *words = &binary->moving_words[i];
		uint64_t room = MIN(elf_file_extent_at(binary->file, words[0]).size, allowance);

		*types = (struct types){.start = words[0]};
		for (int end = 1; end <= 2; end++)
			if (words[end] - words[0] <= room)
				types->size = MAX(types->size, words[end] - words[0]);
		allowance -= types->size;
		g = find_type((struct search){
			binary, *types, "*runtime.g", MIN_G_SIZE, GO_MAX_G_SIZE, {0}, 0});
	}
	return g;
}

/* Whether it is a slice of pairs of strings, perhaps as the only field of structures. */
static bool is_list_of_labels(const struct go_binary *binary, uint64_t type)
{
	uint64_t label;

	for (int i = 0; i < MAX_NESTING && type_at(binary, type).kind == KIND_STRUCT; i++)
		type = type_of_field(binary, type, 0);
	label = element_of(binary, type);
	return type_at(binary, type).kind == KIND_SLICE &&
	       type_at(binary, label).field_count == 2 &&
	       type_at(binary, type_of_field(binary, label, 0)).kind == KIND_STRING &&
	       type_at(binary, type_of_field(binary, label, 1)).kind == KIND_STRING;
}

static enum go_labels_form find_labels_form(const struct go_binary *binary, struct types types,
					    uint64_t g)
{
	uint64_t type = find_type((struct search){
		binary, types, "*pprof.labelMap", sizeof(uint64_t), SLICE_SIZE, {0}, 0});

	/* Another file may link runtime/pprof. This field came with the slice, in 1.24. */
	if (!type)
		return find_field(binary, g, "fipsIndicator").type ? GO_LABELS_IN_SLICE
								   : GO_LABELS_IN_MAP;
	if (type_at(binary, type).kind == KIND_MAP)
		return GO_LABELS_IN_MAP;
	return is_list_of_labels(binary, type) ? GO_LABELS_IN_SLICE : GO_LABELS_UNKNOWN;
}

static bool take_offset(const struct go_binary *binary, uint64_t type, const char *name,
			uint32_t *out)
{
	uint64_t offset = find_field(binary, type, name).offset;

	*out = (uint32_t)offset;
	return offset <= UINT16_MAX;
}

static bool g_starts_as_expected(const struct go_binary *binary, uint64_t g)
{
	struct field saved = find_field(binary, g, "sched");

	return find_field(binary, g, "stack").offset == offsetof(struct go_g, stack_low) &&
	       find_field(binary, g, "m").offset == offsetof(struct go_g, m) &&
	       saved.offset == offsetof(struct go_g, saved_sp) &&
	       find_field(binary, saved.type, "sp").offset == 0 &&
	       find_field(binary, saved.type, "pc").offset == sizeof(uint64_t);
}

static bool find_saved_link(const struct go_binary *binary, uint64_t g, uint32_t *index)
{
	uint64_t offset = find_field(binary, find_field(binary, g, "sched").type, "lr").offset;

	offset -= offsetof(struct go_g, saved_rest) - offsetof(struct go_g, saved_sp);
	*index = (uint32_t)(offset / sizeof(uint64_t));
	return offset < GO_SAVED_REST * sizeof(uint64_t);
}

bool go_read_layouts(const struct go_binary *binary, struct go_info *info)
{
	struct types types;
	uint64_t g = find_g(binary, &types), m;

	if (!g || !g_starts_as_expected(binary, g))
		return false;
	m = element_of(binary, find_field(binary, g, "m").type);
	if (take_offset(binary, g, "goid", &info->g_id) &&
	    take_offset(binary, g, "atomicstatus", &info->g_status) &&
	    take_offset(binary, g, "waitreason", &info->g_wait_reason))
		info->g_size = type_at(binary, g).size;
	info->labels_form = find_labels_form(binary, types, g);
	return find_saved_link(binary, g, &info->g_saved_link) &&
	       take_offset(binary, g, "labels", &info->g_labels) &&
	       take_offset(binary, m, "g0", &info->m_g0) &&
	       take_offset(binary, m, "curg", &info->m_curg) &&
	       take_offset(binary, m, "vdsoSP", &info->m_vdso_sp);
}
