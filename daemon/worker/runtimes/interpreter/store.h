/* The names and line tables from one module's symbol records, by tag. */
#pragma once

#include "bpf/runtimes/interpreter/layout.h"
#include "daemon/base/bytes.h"
#include "daemon/worker/runtimes/generations.h"

#define INTERPRETER_STORE_CAP (16 * MIB)

struct interpreter_table {
	struct bytes bytes;
	bool is_known, is_cut;
};

/* A text is NULL if it is absent or empty, and ends in "..." if it was cut. */
struct interpreter_code {
	const char *name, *scope, *file;
	struct interpreter_table lines, index;
	int32_t first_line;
	uint16_t traits;
};

struct interpreter_store {
	struct generations codes;
};

/* Gives UTF-8 that the caller frees, or NULL for what is empty or no string. */
char *interpreter_decode_text(const struct interpreter_symbol_record *record, struct bytes piece);

/* Takes any bytes. Returns whether a new generation has begun. */
bool interpreter_store_add(struct interpreter_store *store, struct bytes record);

/* What it gives lasts until the next record. */
bool interpreter_store_find(const struct interpreter_store *store, uint64_t tag,
			    struct interpreter_code *out);

void interpreter_store_release(struct interpreter_store *store);
