/* Finds CPython in a file that has no symbols for it, such as a stripped program that embeds it. */
#pragma once

#include "daemon/worker/elf/elf_file.h"

/* An eval function that holds the opcodes has tens of kB, and one that calls them under 1 kB. */
#define PYTHON_MAX_TAIL_CALL_EVAL 4096

/* BOLT leaves the old copy of a function in the file. */
#define PYTHON_MAX_EVALS 4

/* Of CPython in a file. What was not found is 0. */
struct python_parts {
	uint64_t code_type, runtime;
	uint32_t version; /* a PY_VERSION_HEX */
	size_t eval_count;
	Elf64_Sym evals[PYTHON_MAX_EVALS]; /* each may be only the function's cold part */
};

/* Returns whether the file has CPython's own types. `out` starts as zeros. */
bool python_find_hidden(const struct elf_file *file, struct python_parts *out);
