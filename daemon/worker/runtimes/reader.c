#include "daemon/worker/runtimes/reader.h"

#define DECLARE_READER(name, ...) extern const struct runtime_reader name##_reader;
RUNTIMES(DECLARE_READER)

#define LIST_READER(name, ...) &name##_reader,
static const struct runtime_reader *const readers[] = {NULL, RUNTIMES(LIST_READER)};

const struct runtime_reader *readers_find(uint32_t number)
{
	return number < ARRAY_SIZE(readers) ? readers[number] : NULL;
}

static uint32_t identify(const struct elf_file *file, struct runtime_info *info)
{
	uint32_t number;

	for (number = 1; number < ARRAY_SIZE(readers); number++) {
		if (readers[number]->recognize && readers[number]->recognize(file, info))
			return number;
		*info = (struct runtime_info){0};
	}
	number = readers_suspect(file);
	info->is_suspected = number != RUNTIME_NONE;
	if (number && readers[number]->find_version)
		readers[number]->find_version(file, info);
	return number;
}

int readers_recognize(int fd, struct runtime_info *out)
{
	CLEANUP(elf_file_close) struct elf_file file = {0};
	int r = elf_file_open(fd, &file);

	*out = (struct runtime_info){0};
	out->runtime = r == 0 ? identify(&file, out) : RUNTIME_NONE;
	if (!out->runtime)
		return r;
	if (!*out->product && readers[out->runtime]->product)
		reader_set_product(out, readers[out->runtime]->product);
	/* Which of an unknown build's functions run the language's code is unknown too. */
	if (!out->supported && out->default_role != RUNTIME_ROLE_UNSUPPORTED) {
		out->range_count = 0;
		out->default_role = RUNTIME_ROLE_UNSUPPORTED;
	}
	return 0;
}

static void find_own_code(const struct elf_file *file, uint64_t *start, uint64_t *end)
{
	for (size_t number = 1; number < ARRAY_SIZE(readers); number++)
		if (readers[number]->find_own_code)
			readers[number]->find_own_code(file, start, end);
}

int readers_compile_table(int fd, bool derives_all, struct buffer *out, struct cfi_stats *stats)
{
	struct cfi_options options = {.derives_all = derives_all, .find_own_code = find_own_code};
	CLEANUP(elf_file_close) struct elf_file file = {0};
	int r = elf_file_open(fd, &file);

	if (r < 0)
		return r;
	r = -ENOEXEC;
	for (size_t number = 1; r == -ENOEXEC && number < ARRAY_SIZE(readers); number++)
		if (readers[number]->list_rows)
			r = readers[number]->list_rows(&file, &options.overlay);
	if (r >= 0 || r == -ENOEXEC)
		r = cfi_compile_table_with(fd, &options, out, stats);
	cfi_overlay_release(&options.overlay);
	return r;
}

int reader_names_open(struct reader_names *names, int fd)
{
	int r = elf_file_open(fd, &names->file);

	if (r < 0)
		return r;
	r = -ENOEXEC;
	for (size_t number = 1; r == -ENOEXEC && number < ARRAY_SIZE(readers); number++) {
		if (readers[number]->open_names)
			r = readers[number]->open_names(&names->file, &names->names, &names->bytes);
		if (r == 0)
			names->reader = readers[number];
	}
	if (r < 0)
		reader_names_close(names);
	return r == -ENOEXEC ? 0 : r;
}

bool reader_names_find(const struct reader_names *names, uint64_t address, bool lines,
		       struct reader_name *out)
{
	return names->reader && names->reader->find_name(names->names, address, lines, out);
}

void reader_names_close(struct reader_names *names)
{
	if (names->reader)
		names->reader->close_names(names->names);
	elf_file_close(&names->file);
	*names = (struct reader_names){0};
}
