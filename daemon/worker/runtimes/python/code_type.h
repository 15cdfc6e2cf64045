/*
 * What PyCode_Type says about code objects: their size, and by name the offsets of their
 * attributes. See `code_memberlist` in CPython's Objects/codeobject.c.
 */
#pragma once

#include "bpf/runtimes/python/layout.h"
#include "daemon/worker/elf/elf_file.h"

/* Both take the type's address, and a layout that has its `object_type`. Gives 0 on failure. */
uint64_t python_code_size(const struct elf_file *file, uint64_t type,
			  const struct python_layout *layout);

/* Sets the size, and the offsets of the qualified name, the file, the lines and the first line. */
bool python_read_code_type(const struct elf_file *file, uint64_t type,
			   struct python_layout *layout);
