/* The symbol records of one process's scripts, functions and code. */
#pragma once

#include "bpf/runtimes/v8/layout.h"
#include "daemon/base/bytes.h"
#include "daemon/worker/runtimes/generations.h"
#include "daemon/worker/runtimes/memory.h"
#include "daemon/worker/runtimes/v8/originals.h"

/* Of one generation. */
#define V8_STORE_CAP (2 * MIB)

#define V8_MAX_SOURCE (128 * MIB) /* bytes */

/* This holds what v8_list_calls() has made of the fields from here on. */
#define V8_CALLS V8_SAFEPOINTS
#define V8_KEPT_FIELDS (V8_CALLS + 1)

/* What a tag stands for. */
struct v8_item {
	enum v8_kind kind;
	uint64_t parent;
	int32_t start; /* as in the head */
	bool anonymous;
	/*
	 * Empty unless it came whole. A name is UTF-8 with a NUL. In place of the source there is a
	 * uint32_t for each line: the index of its first character.
	 */
	struct bytes fields[V8_KEPT_FIELDS];
};

struct v8_store {
	struct v8_info info;
	struct generations entries;
	struct tagged *drafts; /* whose heads have not come yet */
	size_t draft_size;
	struct tagged *unread; /* sources that could not be read from the process */
	struct v8_originals originals;
	bool hides_maps; /* the runtime compiles TypeScript, and gives V8 the text without its map
			  */
	bool has_dropped;
};

/* `memory` is for the pieces that a symbol record only points to. */
void v8_store_add(struct v8_store *store, const struct memory *memory, struct bytes data);

/* The item's fields last until the next symbol record. */
bool v8_store_find(const struct v8_store *store, uint64_t tag, struct v8_item *out);

/* Takes the name in a script's item. Gives the record that pointed to its source, or NULL. */
const struct v8_symbol_record *v8_store_find_unread(const struct v8_store *store, const char *name);

/* The same for a script whose source map has not been read. Also gives the script's item. */
struct v8_original *v8_store_find_waiting(const struct v8_store *store, const char *name,
					  struct v8_item *script);

/* Gives an unread script its source, which is empty if it can't be found. This ends all items. */
void v8_store_settle_unread(struct v8_store *store, uint64_t tag, struct bytes source);

size_t v8_store_size(const struct v8_store *store);
void v8_store_release(struct v8_store *store);
