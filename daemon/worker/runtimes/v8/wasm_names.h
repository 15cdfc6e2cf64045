/* The names of a WebAssembly module's functions, from its custom section `name`. */
#pragma once

#include "daemon/base/bytes.h"
#include "daemon/worker/runtimes/memory.h"

#define V8_WASM_MAGIC 0x6d736100

struct v8_wasm_names {
	struct buffer list;    /* as in the module */
	struct buffer offsets; /* a uint32_t for each function: of its name in the list, or 0 */
};

/* Returns false if the module can't be read. One without names, or with too many, has none. */
bool v8_wasm_names_read(struct v8_wasm_names *names, const struct memory *memory, uint64_t address,
			uint64_t size);

/* Empty for a function without a name. It is not known to be UTF-8. */
struct bytes v8_wasm_names_find(const struct v8_wasm_names *names, uint32_t function);

void v8_wasm_names_release(struct v8_wasm_names *names);
