/*
 * The functions at an offset in WebAssembly's code, into which TurboFan may have inlined others.
 * This follows WasmFrame::Summarize() in V8's src/execution/frames.cc.
 */
#pragma once

#include "daemon/base/names.h"
#include "daemon/worker/runtimes/v8/positions.h"

struct v8_wasm_tables {
	uint32_t function; /* that the code is of */
	struct bytes positions, inlinings;
};

struct v8_wasm_calls {
	size_t count;
	uint32_t functions[SYMBOLIZER_MAX_INLINES]; /* the innermost first */
};

/*
 * Only calls and what can trap have a position. So an interrupted instruction is taken to be in an
 * inlined function only if the positions before and after it both are. Returns false for tables
 * that make no sense.
 */
bool v8_wasm_calls_at(const struct v8_info *info, const struct v8_wasm_tables *tables,
		      int64_t offset, bool interrupted, struct v8_wasm_calls *out);
