/* Goes through the files that a process maps. */
#pragma once

#include "client/cli/files/elf_file.h"

struct mappings {
	const char *proc;
	int root_fd;
	FILE *maps;
	char *line;
	size_t line_size;

	/* Of the current mapping. */
	const char *identity; /* the device, the inode and the path */
	const char *path;     /* in the process's root */
	bool is_code;
};

/* `proc` is the process's folder in /proc. It must be closed also after a failure. */
int mappings_open(struct mappings *mappings, const char *proc);

/* Reports that failure, and returns it. Nothing else here prints. */
int mappings_explain(const struct mappings *mappings, int error);

bool mappings_next(struct mappings *mappings);
int mappings_open_file(const struct mappings *mappings, struct elf_file *file);
void mappings_close(struct mappings *mappings);
