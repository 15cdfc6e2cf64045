/*
 * What the worker, the kernel side and the daemon share about CPython.
 *
 * A thread's state points to its innermost frame, and each frame to its caller's and to a code
 * object. The frames that one call of the eval function runs are a group:
 *
 *	up to 3.10	a group is one frame
 *	3.11		each call has a _PyCFrame on the C stack, which points to its innermost
 *frame from 3.12	each call puts an entry frame, which is on the C stack, into the chain
 *
 * The capture has the groups from the innermost on: a marker, and then the group's frames.
 */
#pragma once

#include "bpf/runtimes/capture.h"

#define PYTHON_ROLE_EVAL 1

/* Every field of a thread, frame or object lies within this many bytes of its structure's start. */
#define PYTHON_STRUCT_SIZE 256

/* Offsets in CPython's structures, unless a comment says otherwise. */
struct python_layout {
	__u32 minor;	     /* of the version */
	__u32 free_threaded; /* 0 or 1 */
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

/* The `data` of the facts. */
struct python_facts {
	__u64 runtime, code_type; /* ELF virtual addresses of _PyRuntime and PyCode_Type */
	__u64 key[4];		  /* the secret for tags */
	__u32 uses_glibc;
	struct python_layout layout;
};

_Static_assert(sizeof(struct python_facts) <= RUNTIME_DATA_SIZE, "the facts fit");

/*
 * A frame's `ip` is its code object's tag, a hash of the name, file and lines. Addresses would not
 * do: they are reused without a system call, and processes that share a module differ in them. Its
 * detail is 1 + the index of its instruction, or 0 before the first.
 *
 * A marker's `ip` is an address in the native frame of the group's call, or 0 if none is known.
 */
#define PYTHON_NO_TAG 0
#define PYTHON_MARKER FRAME_DETAIL_MAX
#define PYTHON_NO_INSTRUCTION (FRAME_DETAIL_MAX - 1)

/* The words of the capture's part. */
enum {
	PYTHON_WORD_END,     /* the enum stackd_end that says why the groups end */
	PYTHON_WORD_COUNTED, /* whether the version's markers have no addresses */
	PYTHON_WORD_RETRY,   /* the step's own, from here on */
};

/* What is sent of a code object, in this order. */
enum python_field {
	PYTHON_NAME,
	PYTHON_FILE,
	PYTHON_LINES,
	PYTHON_FIELDS,
};

/* In bytes. Anything longer is cut. */
#define PYTHON_MAX_TEXT 1024
#define PYTHON_MAX_LINES (256 << 10)

/* A note is this, and then a piece of the field. */
struct python_note {
	__u64 tag;
	__u32 size;   /* of the field, not all of which may come */
	__u32 offset; /* of the piece in the field */
	__s32 first_line;
	__u16 field;
	__u16 char_size; /* 1, 2 or 4: a string is an array of code points */
};
