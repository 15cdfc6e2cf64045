/* Finds what an interpreter does not export in the machine code of functions that it does. */
#pragma once

#include "bpf/runtimes/interpreter/layout.h"
#include "daemon/base/bytes.h"

struct machine_function {
	struct bytes code;
	uint64_t address;
};

static inline bool machine_is_within(struct machine_function function, uint64_t address)
{
	return address - function.address < function.code.size;
}

/* Finds the first thread-local variable that the function reads. */
bool machine_find_tls(struct machine_function function, struct interpreter_tls *out);

struct machine_call {
	uint64_t target; /* a function, or the global word that points to it */
	uint64_t next;	 /* the return address */
};

/* Finds its first calls, and its jumps to other functions. Returns how many. */
size_t machine_find_calls(struct machine_function function, struct machine_call *out, size_t limit);

/* Whether it takes the address of one of its own instructions, as __builtin_setjmp() does. */
bool machine_sets_jump(struct machine_function function);

/* A global word that it reads `distance` bytes above a global 32-bit number that it reads, or 0. */
uint64_t machine_find_pair(struct machine_function function, uint64_t distance);
