/*
 * What BPF and the worker share about any interpreter.
 *
 * The frames that one native call of the eval function runs are a group. The capture has the groups
 * from the innermost on: a marker, and then the group's frames.
 *
 * A frame's `ip` is the tag of its code, a hash of all that its symbol records hold. Addresses
 * would not do: they are reused without a system call, and processes that share a module differ in
 * them. Its detail is the runtime's own, such as a line or an instruction, and is below the
 * marker's.
 *
 * A marker's `ip` is an address in the native frame of the group's call, or 0 if none is known.
 * Where groups are counted, it is INTERPRETER_NO_CALL or else the runtime's own.
 */
#pragma once

#include "bpf/abi/capture.h"

#define INTERPRETER_NO_TAG 0
#define INTERPRETER_NO_CALL (~0ULL)
#define INTERPRETER_MARKER FRAME_DETAIL_MAX

/* The words of the capture's part. */
enum {
	INTERPRETER_WORD_END,	  /* the enum stackd_end that says why the groups end */
	INTERPRETER_WORD_COUNTED, /* whether the markers have no addresses */
	INTERPRETER_WORD_RETRY,	  /* the step keeps a struct interpreter_retry here */
	INTERPRETER_WORD_OWN = INTERPRETER_WORD_RETRY + 9, /* the runtime's, from here on */
};

/*
 * Where a thread-local variable is, by ELF virtual addresses. With `module_slot` it is in a block
 * of the C library's vector, and otherwise at a distance from the thread pointer.
 */
struct interpreter_tls {
	__u64 module_slot; /* has the module's index, and then a distance to add */
	__u64 offset_slot; /* has a distance to add */
	__s64 offset;
};

/* What is sent of a piece of code, in this order. Any may be absent. */
enum interpreter_field {
	INTERPRETER_NAME,
	INTERPRETER_SCOPE, /* the class or package */
	INTERPRETER_FILE,
	INTERPRETER_LINES, /* this and the next are tables, for the runtime to decode */
	INTERPRETER_INDEX,
	INTERPRETER_FIELDS,
};

/* Encodings of a field. The others are 1, 2 and 4: an array of code points of that size. */
#define INTERPRETER_ABSENT 0
#define INTERPRETER_BYTES 8

/* In bytes. Anything longer is cut. */
#define INTERPRETER_MAX_TEXT 1024
#define INTERPRETER_MAX_TABLE (256 << 10)

/* A symbol record is this, and then a piece of the field. */
struct interpreter_symbol_record {
	__u64 tag;
	__u32 size;   /* of the field, not all of which may come */
	__u32 offset; /* of the piece in the field */
	__s32 first_line;
	__u16 traits; /* the runtime's own, such as the kind of function */
	__u8 field;
	__u8 encoding;
};
