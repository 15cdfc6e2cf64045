/* An open ELF program or library for this machine. */
#pragma once

#include <gelf.h>
#include <limits.h>

#include "client/cli/base/util.h"

struct elf_file {
	int fd;
	Elf *elf;	     /* NULL if nothing is open */
	char path[PATH_MAX]; /* for messages; it may be a path in another root */
	char fd_path[32];    /* names this very file, for calls that take no descriptor */
};

/*
 * Opens `path` with the directory `root_fd` as "/", or as usual if that is -1. Prints nothing.
 * Gives -ENOEXEC for anything but a regular ELF file for this machine.
 */
int elf_file_open(struct elf_file *file, int root_fd, const char *path);
void elf_file_close(struct elf_file *file);

/* The same way of opening, for a regular file of any content. Returns a descriptor. */
int open_regular(int root_fd, const char *path);

/* Finds the file offset of a virtual address, in a loaded segment that has all of `flags`. */
bool elf_file_offset(const struct elf_file *file, uint64_t address, uint32_t flags,
		     uint64_t *offset);

/* The data of the first section of `type`, and with `name` unless that is NULL. NULL for none. */
Elf_Data *elf_file_section(const struct elf_file *file, uint32_t type, const char *name,
			   GElf_Shdr *header);
