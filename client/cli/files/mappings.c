#include "client/cli/files/mappings.h"

#include <fcntl.h>
#include <inttypes.h>

#include "client/cli/base/message.h"

#define DELETED " (deleted)"

int mappings_open(struct mappings *mappings, const char *proc)
{
	char path[64];

	snprintf(path, sizeof(path), "%s/root", proc);
	*mappings = (struct mappings){
		.proc = proc,
		.root_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC),
	};
	if (mappings->root_fd < 0)
		return -errno;
	snprintf(path, sizeof(path), "%s/maps", proc);
	mappings->maps = fopen(path, "re");
	return mappings->maps ? 0 : -errno;
}

int mappings_explain(const struct mappings *mappings, int error)
{
	return fail(
		error,
		"can't open %s/%s: %s; it takes a live user process, and root or CAP_SYS_PTRACE",
		mappings->proc, mappings->root_fd < 0 ? "root" : "maps", strerror(-error));
}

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

bool mappings_next(struct mappings *mappings)
{
	while (getline(&mappings->line, &mappings->line_size, mappings->maps) > 0) {
		char permissions[5];
		int identity_at = 0;

		mappings->path = mapped_path(mappings->line);
		if (!mappings->path ||
		    sscanf(mappings->line, "%*s %4s %*s %n", permissions, &identity_at) != 1)
			continue;
		mappings->identity = mappings->line + identity_at;
		mappings->is_code = strchr(permissions, 'x');
		return true;
	}
	return false;
}

/* map_files has the very file, even if an upgrade has replaced it, but needs more privileges. */
int mappings_open_file(const struct mappings *mappings, struct elf_file *file)
{
	char link[128], *dash;
	uint64_t start = strtoull(mappings->line, &dash, 16);
	uint64_t end = strtoull(dash + 1, NULL, 16);

	snprintf(link, sizeof(link), "%s/map_files/%" PRIx64 "-%" PRIx64, mappings->proc, start,
		 end);
	if (elf_file_open(file, -1, link) < 0)
		return elf_file_open(file, mappings->root_fd, mappings->path);
	snprintf(file->path, sizeof(file->path), "%s", mappings->path);
	return 0;
}

void mappings_close(struct mappings *mappings)
{
	fclosep(&mappings->maps);
	closep(&mappings->root_fd);
	free(mappings->line);
}
