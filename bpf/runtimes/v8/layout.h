/*
 * What BPF and the worker share about V8.
 *
 * The garbage collector moves V8's objects, so no address names anything. A script, a function and
 * a piece of code are each known by a *tag*, a hash of the numbers that V8 has given it, and are
 * sent to the worker as symbol records. A frame's `ip` is the tag of its code, and its detail is
 * one more than the offset in that. Where the code is unknown the `ip` is the tag of the function.
 * In WebAssembly it is the tag of a *place*, which is a few dozen bytes of machine code.
 */
#pragma once

#include "bpf/abi/capture.h"

#define V8_ROLE_BUILTINS 1
#define V8_ROLE_GENERATED 2
#define V8_ROLE_ANY 3 /* in a file that does not say where its builtins are: those have no CFI */

/* These are the same in every supported build, which the worker checks. */
#define V8_WORD 8
#define V8_OBJECT_TAG 1
#define V8_SMALL_INTEGER_SHIFT 32
#define V8_MAP_TYPE 12
#define V8_ARRAY_LENGTH 8
#define V8_ARRAY_DATA 16

#define V8_FIRST_NONSTRING 128
#define V8_STRING_SHAPE 7
#define V8_STRING_FLAT 0
#define V8_STRING_PAIR 1
#define V8_STRING_EXTERNAL 2
#define V8_STRING_SLICE 3
#define V8_STRING_THIN 5
#define V8_STRING_ONE_BYTE 8
#define V8_STRING_LENGTH 12
#define V8_STRING_FIRST 16  /* the characters, the resource, or the string that it refers to */
#define V8_STRING_SECOND 24 /* the other half, the start of a slice, or external characters */

#define V8_FRAME_CONTEXT (-8)
#define V8_FRAME_FUNCTION (-16)
#define V8_FRAME_BYTECODE (-32)
#define V8_FRAME_OFFSET (-40)
#define V8_CODE_KIND_MASK 15

/* After the start of the exits come the counts of two kinds, and then three numbers for each. */
#define V8_EXITS_HEADER (3ULL * V8_WORD)
#define V8_EXIT_SIZE (3ULL * V8_WORD)

#define V8_NO_TYPE 0xfffe

/* No field that we read lies beyond this much of its object. */
#define V8_VIEW_SIZE 128

struct v8_layout {
	/* Instance types. One that a version lacks is V8_NO_TYPE. */
	__u16 shared_type, wrapper_type, scope_type, script_type, debug_info_type;
	__u16 bytecode_type, bytes_type, trusted_bytes_type, code_type, stream_type;
	__u16 wasm_instance_type, wasm_module_type, wasm_export_type;

	/* Offsets in objects. "Shared" is the SharedFunctionInfo. */
	__u16 function_shared;
	__u16 shared_name, shared_script, shared_number;
	__u16 scope_local_count, scope_locals;
	__u16 script_source, script_name, script_first_line, script_number;
	__u16 bytecode_positions, bytecode_data;
	__u16 code_data, code_positions, code_flags, code_size;
	__u16 stream_header; /* bytes before the instructions */
	__u16 stream_code;   /* 0 if the stream is the Code object itself */

	/* Offsets in the DeoptimizationData of optimised code. */
	__u16 data_inlined_count, data_literals, data_number, data_shared, data_inlinings;
	__u16 data_exits;

	/* Of the tables of safepoints: the offset of the length, and the size of the header. */
	__u16 safepoints_length, safepoints_header, maglev_safepoints_header;

	__u16 baseline_kind;	  /* Maglev's and TurboFan's follow */
	__u16 builtin_exit;	  /* the type of the frame that calls a builtin in C++ */
	__u16 api_exit;		  /* the same for an add-on's function, or V8_NO_TYPE */
	__u16 wasm_frame;	  /* the type of WebAssembly's frames, or V8_NO_TYPE */
	__u16 plain_translations; /* opcodes are signed numbers, and nothing is repeated */
	__u16 length_shift;	  /* 0 where an array's length is no small integer */
	__u16 few_positions;	  /* the embedder does not ask for those of optimised code */
} __attribute__((aligned(8)));

struct v8_info {
	struct v8_layout layout;
	/* For each bytecode its size, and in the high half how many operands a prefix widens. */
	__u8 bytecode_sizes[256];
	/* For each opcode of a translation, how many operands it has. */
	__u8 opcode_count, operand_counts[63];
	__u64 file_stamp; /* see v8_file_stamp() */
	__u8 more_flags;  /* see v8_learn_from_positions() */
};

/*
 * A table of safepoints, as in V8's src/codegen/safepoint-table.h. An entry starts with a return
 * address, an exit's index and its start.
 */
struct v8_safepoints {
	__u64 count, header_size, entry_size;
	__u64 pc_size, index_size; /* the index and the start are one more than their values */
	__u64 is_packed; /* as TurboFan's is from V8 14.7 on: it counts as empty, and the exits
			    serve */
};

/* `header` is the word at `safepoints_length`. */
WALK_INLINE struct v8_safepoints v8_safepoints_of(const struct v8_layout *layout, __u64 header,
						  bool maglev)
{
	/*
	 * After the count and a flag, three bits each: the sizes of registers, a pc and an index.
	 */
	__u64 registers = header >> 33 & 7, pc = header >> 36 & 7, index = header >> 39 & 7;
	bool is_packed = header >> 31 & 1;

	return (struct v8_safepoints){.count = is_packed ? 0 : (__u16)header,
				      .header_size = maglev ? layout->maglev_safepoints_header
							    : layout->safepoints_header,
				      .entry_size = 2 * pc + index + maglev + registers,
				      .pc_size = pc,
				      .index_size = index,
				      .is_packed = is_packed};
}

_Static_assert(sizeof(struct v8_info) <= RUNTIME_DATA_SIZE, "they fit");

enum v8_kind {
	V8_SCRIPT,
	V8_FUNCTION,
	V8_BYTECODE,
	V8_BASELINE,
	V8_OPTIMISED,
	V8_UNMAPPED, /* optimised code without source positions, as Maglev's up to V8 13 */
};

enum v8_field {
	V8_NAME,      /* of a script or function */
	V8_SOURCE,    /* of a script */
	V8_POSITIONS, /* of code: from offsets to positions in the source */
	V8_PC_STEPS,  /* of baseline code: the size of the machine code of each bytecode */
	V8_BYTECODES, /* the same */
	V8_INLININGS, /* of optimised code: where which function was inlined */
	V8_INLINED,   /* of optimised code: the tags of those functions */
	V8_BUILTINS,  /* of optimised code: a struct v8_builtin for each inlined one */
	/*
	 * What the deoptimiser rebuilds frames by, for code that is unmapped or may have inlined a
	 * builtin. For the first, V8_INLINED has tags of bytecode, and last its own function's.
	 */
	V8_SAFEPOINTS,
	V8_EXITS,
	V8_TRANSLATIONS,
	V8_FIELDS,
	V8_HEAD = V8_FIELDS, /* the last record for a tag, which completes it */
	V8_PLACE,	     /* the only record for a place in WebAssembly's code */
};

struct v8_builtin {
	__u64 literal, tag;
};

#define V8_MAX_NAME 1024	 /* characters */
#define V8_MAX_TABLE (256 << 10) /* bytes; a longer source is left for the worker to read */
#define V8_MAX_INLINED 1024

/* A source that is not sent is known again by this many words, spread evenly. */
#define V8_SAMPLES 64

/* The offset of a sample in `size` bytes, which are at least a word. */
WALK_INLINE __u64 v8_sample_at(__u64 size, __u64 index)
{
	return (size - V8_WORD) * index / (V8_SAMPLES - 1);
}

WALK_INLINE __u32 v8_add_sample(__u32 digest, __u64 word)
{
	return tag_mix(digest, word) >> 32 | 1;
}

struct v8_symbol_record {
	__u64 tag;
	__u32 field;
	union {
		__u32 kind;	 /* of a head */
		__u32 unit_size; /* of a piece: 2 for UTF-16, else 1 */
	};
	union {
		/* A piece of a field, which follows. All three are counted in units. */
		struct {
			__u32 offset, count, total;
			__u32 digest; /* with an address: of its samples, or 0 if they can't be read
				       */
			/* If not 0, nothing follows, and the piece is at this address. */
			__u64 address;
			/* The string that it is in, and that string's map and length. */
			__u64 string, map, length;
		};
		struct {
			__u64 parent; /* the tag of a function's script, or of code's function */
			/* A script's first line, or the character of a function's parameters, from
			 * 0. */
			__s32 start;
			__u32 maglev;	 /* has compiled the code */
			__u32 anonymous; /* a function has no name to send */
			__u32 code_size; /* of what the positions of code refer to */
		};
		struct {
			__u64 place, instance; /* its address, and the frame's instance */
			__u32 place_size;
			__u32 interrupted; /* its frames are not at calls */
		};
	};
};
