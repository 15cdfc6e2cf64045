#include "client/cli/files/locate.h"

#include <fcntl.h>
#include <inttypes.h>

#include "client/cli/base/message.h"
#include "client/cli/files/search.h"

#define DELETED " (deleted)"

/* The path in a line of /proc/PID/maps, which this cuts to its end. NULL for none. */
static char *mapped_path(char *line)
{
	char *path = strchr(line, '/');
	size_t length;

	if (!path)
		return NULL;
	length = strcspn(path, "\n");
	if (length > strlen(DELETED) && after_prefix(path + length - strlen(DELETED), DELETED))
		length -= strlen(DELETED);
	path[length] = '\0';
	return path;
}

/* map_files has the very file, even if an upgrade has replaced it, but needs more privileges. */
static int open_mapping(struct elf_file *file, const char *proc, int root_fd, const char *line,
			const char *path)
{
	char link[128], *dash;
	uint64_t start = strtoull(line, &dash, 16);
	uint64_t end = strtoull(dash + 1, NULL, 16);

	snprintf(link, sizeof(link), "%s/map_files/%" PRIx64 "-%" PRIx64, proc, start, end);
	if (elf_file_open(file, -1, link) < 0)
		return elf_file_open(file, root_fd, path);
	snprintf(file->path, sizeof(file->path), "%s", path);
	return 0;
}

static int open_mapped(struct elf_file *file, const char *proc, int root_fd, const char *name)
{
	CLEANUP(fclosep) FILE *maps = NULL;
	CLEANUP(freep) char *line = NULL;
	char maps_path[64];
	size_t size = 0;

	snprintf(maps_path, sizeof(maps_path), "%s/maps", proc);
	maps = fopen(maps_path, "re");
	while (maps && getline(&line, &size, maps) > 0) {
		const char *path = mapped_path(line);

		if (path && (streq(path, name) || name_means_file(name, path)) &&
		    open_mapping(file, proc, root_fd, line, path) == 0)
			return 0;
	}
	return -ENOENT;
}

static int open_by_name(struct elf_file *file, const struct needed *needed, int root_fd,
			const char *name)
{
	CLEANUP(freep) char *program = search_program(root_fd, name);

	for (size_t i = 0; i < needed->count; i++)
		if (name_means_file(name, needed->paths[i]) &&
		    elf_file_open(file, -1, needed->paths[i]) == 0)
			return 0;
	if ((program && elf_file_open(file, root_fd, program) == 0) ||
	    search_library(file, root_fd, name) == 0 || elf_file_open(file, -1, name) == 0)
		return 0;
	return fail(-ENOENT,
		    "found no ELF program or library called '%s' in the target, $PATH or the "
		    "loader's folders; give its path",
		    name);
}

static int open_by_path(struct elf_file *file, int root_fd, const char *path)
{
	bool in_target = root_fd >= 0 && path[0] == '/' && !after_prefix(path, "/proc/");
	int r = elf_file_open(file, in_target ? root_fd : -1, path);

	if (r == -ENOEXEC)
		return fail(r,
			    "%s is not an ELF program or library for this machine; for a script, "
			    "probe its interpreter",
			    path);
	if (r < 0)
		return fail(r, "can't open %s%s: %s", path,
			    in_target ? " in the process's root" : "", strerror(-r));
	return 0;
}

int locate_file(struct elf_file *file, const struct file_scope *scope, const char *name)
{
	CLEANUP(closep) int root_fd = -1;

	if (*scope->proc) {
		char root[64];

		snprintf(root, sizeof(root), "%s/root", scope->proc);
		root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
		if (root_fd < 0)
			return fail_errno("can't open %s: %m; it takes a live user process, and "
					  "root or CAP_SYS_PTRACE",
					  root);
		if (open_mapped(file, scope->proc, root_fd, name) == 0)
			return 0;
	}
	if (strchr(name, '/'))
		return open_by_path(file, root_fd, name);
	return open_by_name(file, &scope->needed, root_fd, name);
}
