#include "daemon/worker/runtimes/reader.h"

#define DECLARE_READER(name, ...) extern const struct runtime_reader name##_reader;
RUNTIMES(DECLARE_READER)

#define LIST_READER(name, ...) &name##_reader,
static const struct runtime_reader *const readers[] = {NULL, RUNTIMES(LIST_READER)};

const struct runtime_reader *readers_find(uint32_t number)
{
	return number < ARRAY_SIZE(readers) ? readers[number] : NULL;
}

/* Asks the recognisers that come after a runtime's. Leaves zeros if none takes the file. */
static void recognize_after(uint32_t last, const struct elf_file *file, struct runtime_info *info)
{
	for (uint32_t number = last + 1; number < ARRAY_SIZE(readers); number++) {
		*info = (struct runtime_info){0};
		if (readers[number]->recognize && readers[number]->recognize(file, info)) {
			info->runtime = number;
			return;
		}
	}
	*info = (struct runtime_info){0};
}

static void suspect(const struct elf_file *file, struct runtime_info *info)
{
	info->runtime = readers_suspect(file);
	info->is_suspected = info->runtime != RUNTIME_NONE;
	if (info->runtime && readers[info->runtime]->find_version)
		readers[info->runtime]->find_version(file, info);
}

static void set_usual_product(struct runtime_info *info)
{
	if (!*info->product && readers[info->runtime]->product)
		reader_set_product(info, readers[info->runtime]->product);
}

/* A file gets the frames of one runtime. A second, such as PHP linked into Go, is refused. */
static void refuse_second(const struct elf_file *file, struct runtime_info *info)
{
	struct runtime_info second;

	recognize_after(info->runtime, file, &second);
	if (!second.runtime || second.is_suspected)
		return;
	set_usual_product(&second);
	memcpy(info->product, second.product, sizeof(info->product));
	memcpy(info->version, second.version, sizeof(info->version));
	info->default_role = RUNTIME_ROLE_UNSUPPORTED;
}

int readers_recognize(int fd, struct runtime_info *out)
{
	CLEANUP(elf_file_close) struct elf_file file = {0};
	int r = elf_file_open(fd, &file);

	*out = (struct runtime_info){0};
	if (r < 0)
		return r;
	recognize_after(RUNTIME_NONE, &file, out);
	if (!out->runtime)
		suspect(&file, out);
	if (!out->runtime)
		return 0;
	set_usual_product(out);
	if (out->supported && !out->default_role)
		refuse_second(&file, out);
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
