/* The CFI that a JIT has written for its code. */
#pragma once

#include "bpf/abi/jit_rule.h"
#include "daemon/base/bytes.h"
#include "daemon/worker/runtimes/memory.h"

/* A section of CFI. */
struct jit_frames {
	uint64_t at;	  /* where it can be read */
	uint64_t size;	  /* 0 if it ends with an empty entry */
	uint64_t address; /* that its relative addresses count from */
	uint64_t text;	  /* that DW_EH_PE_textrel counts from */
	bool is_debug;
};

/* What an FDE says about a pc. */
struct jit_description {
	uint64_t start; /* of the function */
	struct jit_rule rule;
	/* The frame pointer is in use from the start, so the row is that of a caller's frame. */
	bool skips_caller;
};

/* Returns false if the section has no row for `address`, or none that a rule can express. */
bool jit_frames_describe(const struct memory *memory, struct jit_frames frames, uint64_t address,
			 struct jit_description *out);
