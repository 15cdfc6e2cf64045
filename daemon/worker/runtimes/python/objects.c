/* See Include/cpython/object.h and Include/methodobject.h in CPython. */
#include "daemon/worker/runtimes/python/objects.h"

#include <sys/param.h>

#define WORD sizeof(uint64_t)

/* CPython alone has more data than this, and most files have less. */
#define MIN_DATA (128 * KIB)

/* These bound the work for any file. Reading a name can take a pass through the relocations. */
#define MAX_DATA (256 * MIB)
#define MAX_NAMES 4096

#define MAX_NAME 32
#define MEMBER_DEF_SIZE 40
#define METH_NOARGS 4

/* An object's header has two words, or in a free-threaded build four. */
#define HEADER_SIZE (2 * WORD)

/* Four words of data. */
union shape {
	uint64_t words[4];
	struct {
		uint64_t size, name, basic_size, item_size;
	} type; /* after the header */
	struct {
		uint64_t name, function, flags, doc;
	} method;
};

struct search {
	const struct elf_file *file;
	bool (*fits)(const union shape *shape);
	size_t name_offset;
	const char *name;

	union shape shape;
	uint64_t address; /* of that */
	size_t names;
};

static bool points_to_text(const struct elf_file *file, uint64_t slot, const char *wanted)
{
	char text[MAX_NAME] = "";

	elf_file_read_at(file, elf_file_pointer_at(file, slot), text, sizeof(text) - 1);
	return strcmp(text, wanted) == 0;
}

static int take_word(void *ctx, const void *entry, uint64_t index)
{
	struct search *search = ctx;
	const uint64_t *last = search->shape.words;

	search->shape = (union shape){{last[1], last[2], last[3], *(const uint64_t *)entry}};
	search->address += WORD;
	if (index < ARRAY_SIZE(search->shape.words) - 1 || !search->fits(&search->shape))
		return 0;
	if (++search->names > MAX_NAMES)
		return -E2BIG;
	return points_to_text(search->file, search->address + search->name_offset, search->name);
}

/* Gives the address of the shape, or 0. */
static uint64_t find(struct search search)
{
	uint64_t allowance = MAX_DATA;
	GElf_Phdr segment;
	int r = 0;

	for (size_t i = 0; !r && elf_file_next_segment(search.file, PT_LOAD, &i, &segment);) {
		uint64_t skipped = -segment.p_vaddr % WORD, size;

		if (!(segment.p_flags & PF_W) || segment.p_filesz < MIN_DATA)
			continue;
		size = MIN(segment.p_filesz - skipped, allowance);
		allowance -= size;
		search.address = segment.p_vaddr + skipped - sizeof(search.shape);
		r = elf_file_scan(search.file, (struct extent){segment.p_offset + skipped, size},
				  WORD, take_word, &search);
	}
	return r > 0 ? search.address : 0;
}

static bool has_size(const union shape *shape, uint64_t least, uint64_t most)
{
	return !shape->type.size && shape->type.basic_size >= least &&
	       shape->type.basic_size <= most && shape->type.basic_size % WORD == 0;
}

static bool may_be_type_type(const union shape *shape)
{
	return shape->type.item_size == MEMBER_DEF_SIZE && has_size(shape, 768, 2048);
}

/* From 3.11 a code object's items are its instructions. */
static bool may_be_code_type(const union shape *shape)
{
	return (shape->type.item_size == 0 || shape->type.item_size == 2) &&
	       has_size(shape, 128, 512);
}

static bool may_be_method(const union shape *shape)
{
	return shape->method.flags == METH_NOARGS;
}

static uint64_t find_type(const struct elf_file *file, bool (*fits)(const union shape *shape),
			  const char *name)
{
	return find((struct search){.file = file,
				    .fits = fits,
				    .name_offset = offsetof(union shape, type.name),
				    .name = name});
}

/* A free-threaded header ends with a shared count of 0, the other starts with a count. */
uint64_t python_find_code_type(const struct elf_file *file)
{
	uint64_t end = find_type(file, may_be_type_type, "type")
			       ? find_type(file, may_be_code_type, "code")
			       : 0;
	uint64_t count;

	if (!end || elf_file_read_at(file, end - HEADER_SIZE, &count, WORD) != WORD)
		return 0;
	return end - (count ? HEADER_SIZE : 2 * HEADER_SIZE);
}

uint64_t python_find_builtin(const struct elf_file *file, const char *name)
{
	uint64_t method = find((struct search){.file = file, .fits = may_be_method, .name = name});

	return method ? elf_file_pointer_at(file, method + offsetof(union shape, method.function))
		      : 0;
}
