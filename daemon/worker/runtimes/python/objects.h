/* Finds CPython's static objects in a file's data, by their shapes and their names. */
#pragma once

#include "daemon/worker/elf/elf_file.h"

/* The address of PyCode_Type, or 0 if the file lacks that or PyType_Type. */
uint64_t python_find_code_type(const struct elf_file *file);

/* The C function behind a built-in function that takes no arguments, or 0. */
uint64_t python_find_builtin(const struct elf_file *file, const char *name);
