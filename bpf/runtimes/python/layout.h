/*
 * What BPF and the worker share about CPython. See Include/cpython/pystate.h and
 * Include/internal/pycore_frame.h in CPython.
 *
 * A thread's state points to its innermost frame, and each frame to its caller's and to a code
 * object. The frames that one call of the eval function runs are a group:
 *
 *	up to 3.10	a group is one frame
 *	3.11		each call has a _PyCFrame on the C stack, which points to its last frame
 *	from 3.12	each call puts an entry frame, which is on the C stack, into the chain
 *	from 3.15	the chain ends in a base frame, which looks like an entry frame but has no
 *call
 */
#pragma once

#include "bpf/runtimes/interpreter/layout.h"

#define PYTHON_ROLE_EVAL 1

/*
 * All other code of a build with the tail-call interpreter. Its eval function only calls the first
 * opcode's function, and is small enough for the compiler to inline it into its callers.
 */
#define PYTHON_ROLE_MAY_EVAL 2

/* A word of the capture's part: whether the thread has a state. */
#define PYTHON_WORD_HAS_THREAD INTERPRETER_WORD_OWN

/* Offsets in CPython's structures, unless a comment says otherwise. */
struct python_layout {
	__u32 minor; /* of the version, or 13 for any later one */
	__u32 runtime_interpreters, runtime_thread_key;
	__u32 interpreter_next, interpreter_threads;
	__u32 thread_next, thread_id;
	__u32 thread_frame; /* in 3.11 and 3.12 that is a _PyCFrame */
	__u32 cframe_frame, cframe_previous;
	__u32 frame_previous, frame_code, frame_instruction, frame_owner;
	__u32 entry_owner; /* the lowest value of `owner` that means an entry frame */
	__u32 object_type;
	__u32 code_name, code_file, code_lines, code_first_line;
	__u32 code_size;		     /* from 3.11 the bytecode follows */
	__u32 frame_copy_index, code_copies; /* where threads have own copies of the bytecode */
	__u32 bytes_size, bytes_data;
	__u32 string_length, string_state, string_ascii_data, string_compact_data;
	__u32 string_kind_shift; /* the bit of the state at which `kind` starts */
};

/* The `data` of the runtime info. */
struct python_info {
	__u64 runtime, code_type;	 /* ELF virtual addresses of _PyRuntime and PyCode_Type */
	struct interpreter_tls variable; /* that has the thread's state */
	__u32 has_variable, uses_glibc;
	struct python_layout layout;
};

_Static_assert(sizeof(struct python_info) <= RUNTIME_DATA_SIZE, "the info fits");

/* Every field of a thread, frame or object lies within this many bytes of its structure's start. */
#define PYTHON_STRUCT_SIZE 256

/* Bits of a string's state, counted from its `kind`. */
#define PYTHON_STRING_KIND 7
#define PYTHON_STRING_COMPACT 8
#define PYTHON_STRING_ASCII 16

/* Room for the header of a string or bytes object, and for the content of most. */
#define PYTHON_TEXT_VIEW 192

/* A frame's detail is 1 + the index of its instruction, or 0 before the first, or this. */
#define PYTHON_NO_INSTRUCTION (INTERPRETER_MARKER - 1)
