/*
 * V8's tables that lead from an offset in code to a position in a script. None is trusted. This
 * follows src/codegen/source-position-table.cc in V8.
 */
#pragma once

#include "bpf/runtimes/v8/layout.h"
#include "daemon/base/bytes.h"

/* The offset of a function's entry, which comes before its first bytecode. */
#define V8_ENTRY_OFFSET (-1)

struct v8_position {
	int32_t character; /* in the script, or -1 if unknown */
	int32_t inlining;  /* the index of the inlined call that it is within, or -1 */
};

#define V8_NO_POSITION ((struct v8_position){-1, -1})

#define V8_MAX_MORE_FLAGS 3

struct v8_position v8_unpack_position(uint64_t position);

/* The last position at or before an offset. */
struct v8_position v8_position_at(const struct v8_info *info, struct bytes table, int64_t offset);

/* The same, and the first at or after it. */
struct v8_position v8_positions_around(const struct v8_info *info, struct bytes table,
				       int64_t offset, struct v8_position *next);

/*
 * Versions differ in how many flags an entry has, and no constant tells. This raises `more_flags`
 * until the table fits its code. A size of 0 is unknown.
 */
void v8_learn_from_positions(struct v8_info *info, struct bytes table, uint64_t code_size);

/* From an offset in baseline code to that of its bytecode. Returns false if there is none. */
bool v8_bytecode_at(const struct v8_info *info, struct bytes steps, struct bytes bytecodes,
		    uint64_t pc_offset, int64_t *out);

/*
 * Where an inlined call is, and the index of its callee, which is -1 for the code's own function.
 */
bool v8_inlining(struct bytes inlinings, uint32_t index, struct v8_position *call, int32_t *callee);
