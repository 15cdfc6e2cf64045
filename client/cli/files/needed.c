#include "client/cli/files/needed.h"

#include <libgen.h>
#include <sys/mman.h>

#include "client/cli/files/search.h"

static void add_path(struct needed *needed, const char *path)
{
	for (size_t i = 0; i < needed->count; i++)
		if (streq(needed->paths[i], path))
			return;
	if (needed->count < MAX_NEEDED && (needed->paths[needed->count] = strdup(path)))
		needed->count++;
}

static void add_script_interpreter(struct needed *needed, const char *path)
{
	CLEANUP(closep) int fd = open_regular(-1, path);
	CLEANUP(freep) char *found = NULL;
	char line[256] = "", *rest, *program, *argument;

	if (fd < 0 || read(fd, line, sizeof(line) - 1) < 0 || !after_prefix(line, "#!"))
		return;
	line[strcspn(line, "\n")] = '\0';
	program = strtok_r(line + 2, " \t", &rest);
	if (!program)
		return;
	add_path(needed, program);
	argument = strtok_r(NULL, " \t", &rest);
	if (argument && streq(last_component(program), "env"))
		found = search_program(-1, argument);
	if (found)
		add_path(needed, found);
}

static void add_loader(struct needed *needed, const struct elf_file *file)
{
	char path[PATH_MAX] = "";
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
		if (segment.p_type == PT_INTERP && segment.p_filesz < sizeof(path) &&
		    pread(file->fd, path, segment.p_filesz, (off_t)segment.p_offset) > 0)
			add_path(needed, path);
}

/* The string of the next dynamic entry with `tag`, from `*index` on. NULL after the last. */
static const char *next_dynamic_string(const struct elf_file *file, int64_t tag, int *index)
{
	GElf_Shdr header;
	Elf_Data *data = elf_file_section(file, SHT_DYNAMIC, NULL, &header);
	GElf_Dyn entry;

	while (data && gelf_getdyn(data, (*index)++, &entry))
		if (entry.d_tag == tag)
			return elf_strptr(file->elf, header.sh_link, entry.d_un.d_val);
	return NULL;
}

/* In the order of ld.so(8). */
static int open_library(struct elf_file *library, const struct elf_file *user, const char *name)
{
	const char *runpath = next_dynamic_string(user, DT_RUNPATH, &(int){0});
	const char *rpath = runpath ? NULL : next_dynamic_string(user, DT_RPATH, &(int){0});
	const char *lists[] = {rpath, getenv("LD_LIBRARY_PATH"), runpath};
	CLEANUP(freep) char *real_path = realpath(user->path, NULL);
	const char *origin = dirname(real_path);

	if (strchr(name, '/'))
		return elf_file_open(library, -1, name);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		if (search_folders(library, -1, lists[i], origin, name) == 0)
			return 0;
	return search_library(library, -1, name);
}

static bool has_library(const struct needed *needed, const char *name)
{
	for (size_t i = 0; i < needed->count; i++)
		if (streq(last_component(needed->paths[i]), name))
			return true;
	return false;
}

static void add_direct_needs(struct needed *needed, const char *path)
{
	CLEANUP(elf_file_close) struct elf_file file = {0};
	const char *name;

	if (elf_file_open(&file, -1, path) < 0) {
		add_script_interpreter(needed, path);
		return;
	}
	add_loader(needed, &file);
	for (int index = 0; (name = next_dynamic_string(&file, DT_NEEDED, &index));) {
		CLEANUP(elf_file_close) struct elf_file library = {0};

		if (!has_library(needed, name) && open_library(&library, &file, name) == 0)
			add_path(needed, library.path);
	}
}

void needed_add(struct needed *needed, const char *path)
{
	size_t next = needed->count;

	add_path(needed, path);
	while (next < needed->count)
		add_direct_needs(needed, needed->paths[next++]);
}

void needed_free(struct needed *needed)
{
	while (needed->count)
		free(needed->paths[--needed->count]);
}

static void map_code(const char *path)
{
	CLEANUP(elf_file_close) struct elf_file file = {0};
	uint64_t page = sysconf(_SC_PAGESIZE);
	GElf_Phdr segment;

	if (elf_file_open(&file, -1, path) < 0)
		return;
	for (int i = 0; gelf_getphdr(file.elf, i, &segment); i++) {
		uint64_t start = segment.p_offset / page * page;

		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
			(void)mmap(NULL, segment.p_offset + segment.p_filesz - start,
				   PROT_READ | PROT_EXEC, MAP_PRIVATE, file.fd, (off_t)start);
	}
}

void needed_map_code(const struct needed *needed)
{
	for (size_t i = 0; i < needed->count; i++)
		map_code(needed->paths[i]);
}
