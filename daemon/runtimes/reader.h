/*
 * A runtime's part in the worker, which parses hostile files. Its folder's worker/ defines
 * `const struct runtime_reader NAME_reader`.
 */
#pragma once

#include "bpf/runtimes/facts.h"
#include "daemon/symbols/elf_file.h"

/* Every function is optional. */
struct runtime_reader {
	/*
	 * Returns whether the file holds this runtime, judging by content, and if so fills the
	 * zeroed facts but for `runtime`. It is asked about every file, so it must say no quickly.
	 */
	bool (*recognize)(const struct elf_file *file, struct runtime_facts *facts);
};

/* Asks each runtime in turn. Leaves `runtime` as RUNTIME_NONE if none knows the file. */
int readers_recognize(int fd, struct runtime_facts *out);
