/* A source map (ECMA-426), reduced to what names a frame. */
#pragma once

#include "daemon/base/bytes.h"
#include "daemon/base/names.h"

/* The script that a map describes. */
struct generated_text {
	struct bytes units; /* see v8_text_narrow() */
	struct bytes lines; /* see v8_text_find_lines() */
};

struct source_map {
	struct buffer spans, renamings, strings;
};

/*
 * `path` is the map's own, from which its sources are found. Returns false, and leaves the map
 * empty, if `json` is no source map or has more lines than the script.
 */
bool source_map_parse(const char *json, const char *path, struct generated_text text,
		      struct source_map *out);

/*
 * Changes a symbol to that of the original, as far as the map tells. `start` is the character at
 * which the function's parameters begin, and `character` the frame's. Either is -1 if unknown.
 */
void source_map_apply(const struct source_map *map, int32_t start, int32_t character,
		      struct object_symbol *symbol);

size_t source_map_size(const struct source_map *map);
void source_map_release(struct source_map *map);

/* Decodes in place, up to the first byte that is no digit of Base64. */
void base64_decode(char *text);
