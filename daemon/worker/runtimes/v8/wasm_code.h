/*
 * From an instance of WebAssembly and an address to the compiled code there. V8 describes none of
 * the C++ objects on the way, and their layouts differ by version and by C++ library. So each is
 * found by its shape, and believed only if the code points back to its module and holds the
 * address. See NativeModule and WasmCode in V8's src/wasm/wasm-code-manager.h.
 */
#pragma once

#include "bpf/runtimes/v8/layout.h"
#include "daemon/worker/runtimes/memory.h"

struct v8_span {
	uint64_t address, size;
};

struct v8_wasm_module {
	uint64_t script;	 /* on the heap */
	uint64_t address;	 /* of the NativeModule */
	uint64_t jump_table;	 /* its first code, whose address tells it from earlier modules */
	uint64_t containers;	 /* the address from which it has its code's */
	struct v8_span contents; /* the bytes that it was compiled from */
	uint32_t size_offset, index_offset; /* in a WasmCode */
};

struct v8_wasm_code {
	uint32_t function; /* its index */
	struct v8_span instructions, positions, inlinings;
};

/* Returns the instance type of an object on the heap, or V8_NO_TYPE. */
uint16_t v8_type_of(const struct memory *memory, uint64_t object);

bool v8_find_wasm_module(const struct v8_layout *layout, const struct memory *memory,
			 uint64_t instance, struct v8_wasm_module *out);

bool v8_find_wasm_code(const struct v8_wasm_module *module, const struct memory *memory,
		       uint64_t address, struct v8_wasm_code *out);
