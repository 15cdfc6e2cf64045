/*
 * Names WebAssembly's frames. BPF reports each new place in its code, and the names of that place
 * are read from the process at once, so that they outlast the code and the process.
 */
#pragma once

#include "daemon/base/names.h"
#include "daemon/worker/runtimes/generations.h"
#include "daemon/worker/runtimes/v8/wasm_code.h"
#include "daemon/worker/runtimes/v8/wasm_names.h"

#define V8_WASM_MODULES 8

struct v8_wasm {
	struct generations places;
	/* Those that were used last, the latest first. */
	struct v8_named_module {
		uint64_t address, jump_table;
		struct v8_wasm_names names;
	} modules[V8_WASM_MODULES];
	bool has_dropped;
};

/* Returns false for a symbol record that is not of a place. */
bool v8_wasm_add(struct v8_wasm *wasm, struct v8_info *info, const struct memory *memory,
		 struct bytes record);

/* As an inspector's `name`, but -ENOENT also says that the tag is not a place's. */
int v8_wasm_name(struct v8_wasm *wasm, struct v8_info *info, const struct memory *memory,
		 uint64_t tag, uint32_t detail, const struct object_names **out);

size_t v8_wasm_size(const struct v8_wasm *wasm);
void v8_wasm_release(struct v8_wasm *wasm);
