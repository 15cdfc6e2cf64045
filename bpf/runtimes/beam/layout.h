/*
 * What BPF and the worker share about BEAM. The structures are in erts/emulator/beam/ of
 * erlang/otp.
 *
 * A scheduler thread runs the code that the JIT has made on the stack of an Erlang process, and
 * switches to its own stack for each call of C. That always starts at the same place, just below
 * the scheduler's registers. A dirty scheduler runs only C.
 *
 * Each word on a process's stack has a tag in its low bits, and return addresses are those with the
 * tag 0. A sorted table of *ranges* leads from an address to its module's header, which has a
 * sorted table of functions and one of lines.
 *
 * A frame's detail is its line. In its symbol records the name and the scope are the function and
 * the module, the traits are the arity, and the table of lines is the list of the file's name.
 */
#pragma once

#include "bpf/runtimes/interpreter/layout.h"

#define BEAM_ROLE_GENERATED 1
#define BEAM_ROLE_DIRTY 2 /* erts_dirty_process_main() */

/* Normal, dirty CPU and dirty I/O. */
#define BEAM_SCHEDULER_KINDS 3

/* A thread function's call of its scheduler's loop, which never returns. */
struct beam_root {
	__u64 return_address;
	__u64 fp_offset; /* from the function's sp */
};

/* The `data` of the runtime info. Addresses are the file's, and the rest are offsets. */
struct beam_info {
	__u64 scheduler_key;
	__u64 code_index, ranges;
	__u64 atom_pages;
	struct beam_root roots[BEAM_SCHEDULER_KINDS];
	__u32 scheduler_process;
	__u32 process_stack, process_pc, process_function;
	__u32 header_lines, header_functions;
	__u32 atom_length;
};

_Static_assert(sizeof(struct beam_info) <= RUNTIME_DATA_SIZE, "the info fits");

/* From erl_term.h. */
#define BEAM_TAG_MASK 3
#define BEAM_TAG_LIST 1
#define BEAM_TAG_BOXED 2
#define BEAM_ATOM_BITS 6
#define BEAM_SMALL_BITS 4

struct beam_cell {
	__u64 head, tail;
};

/* An ErtsCodeMFA. It is the end of a function's header, which its code follows. */
struct beam_mfa {
	__u64 module, function, arity;
};

#define BEAM_FUNCTION_MFA 16
#define BEAM_FUNCTION_CODE (BEAM_FUNCTION_MFA + sizeof(struct beam_mfa))

/* One of the three tables in beam_ranges.c, of which one is active. */
struct beam_ranges {
	__u64 entries, count, capacity, last_found;
};
