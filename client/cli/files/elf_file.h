/* An open ELF program or library for this machine. parse.h asks about its content. */
#pragma once

#include <limits.h>

#include "client/cli/base/util.h"

struct elf_file {
	int fd;
	bool is_open;
	char path[PATH_MAX]; /* for messages; it may be a path in another root */
};

/*
 * Opens `path` with the directory `root_fd` as "/", or as usual if that is -1. Prints nothing.
 * Gives -ENOEXEC for anything but a regular ELF file for this machine.
 */
int elf_file_open(struct elf_file *file, int root_fd, const char *path);
bool elf_file_is_same(const struct elf_file *a, const struct elf_file *b);
void elf_file_close(struct elf_file *file);

/* The same way of opening, for a regular file of any content. Returns a descriptor. */
int open_regular(int root_fd, const char *path);
