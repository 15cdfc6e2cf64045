/*
 * Reads the layout from the _Py_DebugOffsets with which _PyRuntime starts from CPython 3.13 on. See
 * Include/internal/pycore_debug_offsets.h in CPython.
 *
 * That is a row of numbers without names: for each structure its size and some offsets. Every
 * release has inserted some. So the numbers are found by how they relate to each other and to the
 * file's own objects, and the version plays no part.
 */
#pragma once

#include "daemon/worker/elf/elf_file.h"
#include "daemon/worker/runtimes/python/heap.h"

/* `runtime` is the address of _PyRuntime. */
bool python_has_description(const struct elf_file *file, uint64_t runtime);

/*
 * Takes the info's two addresses. Sets its layout and variable, if every check passes. `heap` stays
 * zeros if only the checks of its part fail.
 */
bool python_read_description(const struct elf_file *file, struct python_info *info,
			     struct python_heap_layout *heap);
