/* A runtime's part in the worker. Its folder defines `const struct runtime_reader NAME_reader`. */
#pragma once

#include <stackd/stack.h>
#include <stdio.h>

#include "bpf/abi/runtime_info.h"
#include "daemon/worker/cfi/compile.h"
#include "daemon/worker/elf/elf_file.h"
#include "daemon/worker/symbols/symbolizer.h"

struct reader_name {
	struct symbolizer_result result;
	enum stackd_frame_kind kind;
	bool is_wrapper; /* hidden unless it is interrupted, as in the runtime's own traces */
};

struct inspected_process;
struct interpreter_frame;
struct memory;
struct roster;

#define READER_MAX_SIGNATURE 64

/* Every member is optional. */
struct runtime_reader {
	/* The runtime's name for users, unless the recogniser gives another. */
	const char *product;

	/*
	 * Returns whether the file holds this runtime, judging by content, and if so fills the
	 * zeroed info but for `runtime`. It is asked about every file, so it must say no quickly.
	 * If it leaves `supported` unset, all of the file's code gets RUNTIME_ROLE_UNSUPPORTED.
	 * Its ranges then stay only if it has made that the default role itself.
	 */
	bool (*recognize)(const struct elf_file *file, struct runtime_info *info);

	/*
	 * A text that only this runtime has among its constants, in every version. A large file
	 * that has it, and that no recogniser takes, is suspected. It is an array, so that the
	 * worker's own copy is not among the worker's constants.
	 */
	char signature[READER_MAX_SIGNATURE];

	/* Writes the version of such a file, if it can tell. */
	void (*find_version)(const struct elf_file *file, struct runtime_info *info);

	/*
	 * For a runtime whose files describe their own machine code. These two are asked about
	 * every file too, and return -ENOEXEC for one that is not theirs. `file` outlives the
	 * names, and `bytes` is the memory that those hold.
	 */
	int (*list_rows)(const struct elf_file *file, struct cfi_overlay *out);
	int (*open_names)(const struct elf_file *file, void **names, uint64_t *bytes);

	/* As in struct cfi_options. It is asked about other files too. */
	void (*find_own_code)(const struct elf_file *file, uint64_t *start, uint64_t *end);

	/* As symbolizer_find(), which is asked next if this returns false. */
	bool (*find_name)(void *names, uint64_t address, bool lines, struct reader_name *out);
	void (*close_names)(void *names);

	/* For a runtime that names its frames from symbol records or a process's memory. */
	const struct inspector *inspector;

	/* With `interpreter_inspector`: does the part of its `name` that differs by language. */
	int (*name_code)(struct interpreter_frame *frame, const struct object_names **out);

	/* With `interpreter_inspector`: does all of its `list_threads`. */
	int (*list_threads)(const struct memory *memory, const struct inspected_process *process,
			    struct roster *roster);
};

/* The names that some runtime has for a file, if any has. It must not move while it is open. */
struct reader_names {
	struct elf_file file;
	const struct runtime_reader *reader;
	void *names;
	uint64_t bytes;
};

/* Gives a range of code a role, unless the info has no room for it. */
static inline void reader_add_range(struct runtime_info *info, uint64_t start, uint64_t size,
				    uint32_t role)
{
	if (info->range_count < RUNTIME_MAX_RANGES)
		info->ranges[info->range_count++] =
			(struct runtime_range){start, size < UINT32_MAX ? size : UINT32_MAX, role};
}

/* For a file that holds another product than the reader's own. */
static inline void reader_set_product(struct runtime_info *info, const char *product)
{
	(void)snprintf(info->product, sizeof(info->product), "%s", product);
}

/* Returns NULL for a number that is no runtime's. */
const struct runtime_reader *readers_find(uint32_t number);

/* Asks each runtime in turn. Leaves `runtime` as RUNTIME_NONE if none knows the file. */
int readers_recognize(int fd, struct runtime_info *out);

/* In suspect.c. The number of the runtime whose signature the file has, or RUNTIME_NONE. */
uint32_t readers_suspect(const struct elf_file *file);

/* As cfi_compile_table(), with the rows of the runtime that has some for the file. */
int readers_compile_table(int fd, bool derives_all, struct buffer *out, struct cfi_stats *stats);

/* `names` starts as zeros, and stays so if no runtime has any. `fd` is borrowed. */
int reader_names_open(struct reader_names *names, int fd);
bool reader_names_find(const struct reader_names *names, uint64_t address, bool lines,
		       struct reader_name *out);
void reader_names_close(struct reader_names *names);
