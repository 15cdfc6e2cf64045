/*
 * Reads source maps, and the sources that neither BPF nor a read of the process could get. Node's
 * own sources are in its file, and most others in the file that they are named after.
 */
#pragma once

#include "daemon/worker/runtimes/inspector.h"
#include "daemon/worker/runtimes/v8/store.h"

/* What tells the runtime's file from another build at the same path. */
uint64_t v8_file_stamp(const struct elf_file *file);

/*
 * Looks for the source of the script whose item has this very `name`, if that is unread. Returns
 * whether the script has lines now, or -EINPROGRESS from find_file().
 */
int v8_find_source(struct v8_store *store, const struct inspected_process *process,
		   const char *name);

/* The same for a source map that has not been read. Returns whether the script had such a one. */
int v8_find_source_map(struct v8_store *store, const struct inspected_process *process,
		       const char *name);
