/* The source maps of one process's scripts, by the scripts' tags. */
#pragma once

#include "daemon/worker/runtimes/generations.h"
#include "daemon/worker/runtimes/v8/source_map.h"

struct v8_original {
	struct tagged key;
	struct source_map map;

	/* Until the map has been read. */
	struct buffer text; /* the script's, as v8_text_narrow() gives it, and a NUL */
	size_t url;	    /* where that has the map's URL */
	bool is_on_disk;    /* the script's file has been seen to hold that text */
};

struct v8_originals {
	struct generations settled;
	struct tagged *waiting; /* for their maps to be read */
	size_t waiting_size;
};

/*
 * Takes over a script's whole text if that ends by naming a map. Returns whether this has dropped
 * others, whose sources must then be sent again.
 */
bool v8_originals_add(struct v8_originals *originals, uint64_t tag, struct buffer *text);

/* Ends the wait of one whose `map` has been read, or is empty since it can't be. */
void v8_originals_settle(struct v8_originals *originals, struct v8_original *original);

/* NULL if the script has none, or none yet. */
const struct source_map *v8_originals_find(const struct v8_originals *originals, uint64_t tag);

size_t v8_originals_size(const struct v8_originals *originals);
void v8_originals_release(struct v8_originals *originals);
