/* The names of one frame, in one allocation that stacks and caches share. */
#pragma once

#include "daemon/base/util.h"

#define SYMBOLIZER_MAX_NAME 4096 /* bytes of a function's or file's name, with the NUL */
#define SYMBOLIZER_MAX_INLINES 64
#define NAMES_MAX_SYMBOLS 128 /* a JIT may inline more than that */

struct object_symbol {
	const char *function; /* demangled; NULL if unknown */
	const char *file;     /* NULL if unknown */
	uint32_t line;
};

/* What is at one address: the innermost inlined function first, the real one last. */
struct object_names {
	uint64_t function_start; /* of the real function, if it has a name */
	uint32_t count;		 /* at least 1 */
	const struct object_symbol *symbols;
	uint16_t kind; /* the enum stackd_frame_kind of a runtime whose file names its code, or 0 */
	bool is_wrapper;      /* shown only as the leaf, or where it was interrupted */
	const char *module;   /* the file that a runtime has made the code from, or NULL */
	bool lacks_cfi;	      /* it is code of a file that says nothing of how to unwind it */
	bool guesses_inlines; /* the compiler has no record of them at this address */
};

/* Both copy the strings, and return NULL if out of memory. */
const struct object_names *object_names_copy(const struct object_names *names);
const struct object_names *object_names_new(uint64_t function_start,
					    const struct object_symbol *symbol);
const struct object_names *object_names_ref(const struct object_names *names);
void object_names_unref(const struct object_names *names);
size_t object_names_size(const struct object_names *names);
