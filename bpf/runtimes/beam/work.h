/* The state of one walk over a process's stack, and how it reads the emulator's memory. */
#pragma once

#include "bpf/runtimes/beam/layout.h"
#include "bpf/runtimes/interpreter/groups.h"

/* Where the Erlang stack is while the code at an address runs on the thread's stack. */
enum beam_origin {
	BEAM_ORIGIN_UNKNOWN,
	BEAM_ORIGIN_FP,
	BEAM_ORIGIN_PROCESS,
	BEAM_ORIGIN_NIF,       /* in the process too, whose current function is the NIF */
	BEAM_ORIGIN_SCHEDULER, /* nowhere: the code is between two processes */
};

/* What is known of an address in generated code. */
struct beam_site {
	__u64 check;	/* of the key and all that follows, since a cached copy can tear */
	__u64 witness;	/* see beam_witness() */
	__u64 header;	/* of the module; 0 if the address is in no function */
	__u64 mfa;	/* of the function */
	__u64 location; /* the entry of the table of lines */
	__u64 files;	/* the module's array of files */
	__u64 alias;	/* see beam_find_alias(); all the above have it added */
	__u32 md5;	/* from the header */
	__u16 unset;	/* bytes at the top of the stack that may be left from other calls */
	__u8 origin;
	__u8 location_size; /* 0 if there is no line */
} __attribute__((may_alias));

/* Bits of `wants`. */
#define BEAM_INNERMOST 1 /* the frame may be at any instruction, so `unset` is needed */
#define BEAM_IN_C 2	 /* `origin` is needed */
#define BEAM_FROM_STACK 4

/* Of a module's header, or of the name in a slot of its array of files. */
struct beam_digest {
	__u64 address, digest;
	__u64 start, end; /* of the name; `start` is also where a header has its MD5 */
};

#define BEAM_DIGESTS 32
#define BEAM_DIGEST_PROBES 3

/* The collection's memory. */
struct beam_memory {
	struct beam_digest digests[BEAM_DIGESTS]; /* that this walk has computed */
	__u64 code[384];			  /* for beam_analyse_code(), and other copies */
};

_Static_assert(sizeof(struct beam_memory) <= sizeof(((struct collection *)0)->memory), "it fits");

/* Tables are read in aligned blocks, since a search's last probes lie together. */
#define BEAM_BLOCK 128ULL
#define BEAM_BLOCKS 2
#define BEAM_NO_BLOCK (~0ULL)

struct beam_block {
	__u64 number;
	__u64 words[BEAM_BLOCK / sizeof(__u64)];
};

struct beam_work {
	struct interpreter_work shared;
	__u64 image; /* tells this run of the emulator from any other */
	__u64 code_index, ranges;
	__u64 scheduler, registers, process;
	__u64 heap, heap_end;
	__u64 bottom; /* the last word of every stack, which returns to the end of the process */
	__u32 has_failed; /* a read has */

	/* The search of a stack. */
	__u32 seeks_root;
	__u64 cursor, end, start;
	__u64 any_tag; /* this far from `start`, a word with any tag may be a return address */
	__u64 found, previous;
	__u64 roots[BEAM_SCHEDULER_KINDS];
	__u64 root_search;	 /* where that of the thread's stack starts */
	struct walk_frame dirty; /* the native frame of a dirty scheduler's loop */

	/* The address that is being looked up, and its function. */
	__u64 address, wants;
	struct beam_site site;
	__u64 code_start; /* of the function, or else of the mapping */
	__u64 is_last;	  /* of its module */
	__u64 line;
	struct beam_digest file;

	/* For the analysis of machine code. Positions are in `struct beam_code`. */
	__u32 at, target;
	__u32 allocation, is_reached, is_in_c, calls_nif;

	struct beam_block blocks[BEAM_BLOCKS];
};

_Static_assert(sizeof(struct beam_work) <= sizeof(struct interpreter_scratch), "it fits");

static __always_inline struct beam_work *beam_work_of(const struct scratch *scratch)
{
	return array_at(&interpreter_rooms, scratch->header.lane % STACKD_SLOTS_PER_CPU);
}

struct beam_loop {
	struct beam_work *work;
	struct beam_memory *memory;
};

/* The aligned word that holds an address. It is 0 if that can't be read. */
GLOBAL_SUBPROG __u64 beam_word(struct beam_work *work, __u64 address)
{
	struct beam_block *block;

	if (!work)
		return 0;
	block = &ELEMENT(work->blocks, address / BEAM_BLOCK);
	if (block->number != address / BEAM_BLOCK) {
		bool is_read = read_user(block->words, BEAM_BLOCK, address & -BEAM_BLOCK);

		block->number = is_read ? address / BEAM_BLOCK : BEAM_NO_BLOCK;
		work->has_failed |= !is_read;
	}
	return ELEMENT(block->words, address / sizeof(__u64));
}

/* An aligned number of 2 or 4 bytes. */
static __always_inline __u32 beam_number(struct beam_work *work, __u64 address, __u64 size)
{
	return beam_word(work, address) >> address % sizeof(__u64) * 8 & ((1ULL << size * 8) - 1);
}

static __always_inline struct beam_memory *beam_memory_of(struct collection *collection)
{
	return (struct beam_memory *)collection->memory;
}

/* The digest that is for an address, or else one to replace. */
static __always_inline struct beam_digest *beam_digest_of(struct beam_memory *memory, __u64 address)
{
	__u64 index = tag_mix(0, address) >> 32;

#pragma clang loop unroll(disable)
	for (int i = 0; i < BEAM_DIGEST_PROBES; i++, index++) {
		__u64 other = ELEMENT(memory->digests, index).address;

		if (other == address || !other)
			break;
	}
	return &ELEMENT(memory->digests, index);
}
