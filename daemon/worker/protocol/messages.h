/*
 * What the daemon and a worker say to each other, over a stream socket. Both come from one build,
 * so the layout is private and has no version.
 *
 * The worker starts with an empty reply, which tells whether its sandbox is in place. If not, it
 * has said why on its standard error. From then on the daemon sends one request at a time, with its
 * files attached and its input after it, and the worker sends one reply.
 */
#pragma once

#include <limits.h>

#include "bpf/abi/runtime_info.h"
#include "daemon/worker/protocol/calls.h"
#include "daemon/worker/protocol/elf_description.h"
#include "daemon/worker/protocol/file_version.h"

#define WORKER_SOCKET_FD 3

/* The program's first argument. A parser's second is its memory limit, a downloader's its cache. */
#define WORKER_ROLE_PARSE "parse"
#define WORKER_ROLE_DOWNLOAD "download"

/* Below the cache directory: a gate that only root may pass, and the downloader's own folder. */
#define WORKER_CACHE_GATE "debuginfod"
#define WORKER_CACHE_FILES WORKER_CACHE_GATE "/files"

#define WORKER_MAX_ADDRESSES 256
#define WORKER_MAX_QUESTIONS 85 /* which take as much room */
#define WORKER_MAX_SYMBOLIZERS 32

enum worker_op {
	WORKER_DESCRIBE,      /* gives a struct worker_description */
	WORKER_TABLE,	      /* gives the compact table */
	WORKER_DERIVED_TABLE, /* the same, without RULE_UNDERIVED */
	WORKER_FULL_TABLE,    /* gives the full table */
	WORKER_NAMES,	      /* gives a struct worker_names for each address */
	WORKER_LINES,	      /* the same, with lines and inlined functions */
	WORKER_CALLS,	      /* gives a struct call_answer for each question */
	WORKER_FORGET,	      /* drops every symbolizer that is not in `keep` */
	WORKER_DOWNLOAD,      /* puts the debug file of `build_id` in the cache */
	WORKER_INSPECT,	      /* see inspection.h */
	WORKER_READ_JIT,      /* see jit.h */
	WORKER_FOLLOW_JIT,    /* see jit_code.h */
	WORKER_CLOSE_STATE,   /* drops what has been kept for `state` */
	WORKER_ROSTER,	      /* see roster.h */
};

enum worker_file {
	WORKER_FILE_MAIN,
	WORKER_FILE_DEBUG,
	WORKER_FILE_ALT,
	WORKER_FILE_SPLIT, /* a split unit's file, for one request */
	WORKER_FILE_COUNT,

	/* For WORKER_INSPECT and WORKER_FOLLOW_JIT. */
	WORKER_FILE_MEMORY = WORKER_FILE_MAIN,
	WORKER_FILE_WANTED = WORKER_FILE_DEBUG,
};

/* The content that the daemon means. A worker that finds any other answers -ESTALE. */
struct worker_expectation {
	struct file_stamp stamp;
	uint64_t fingerprint; /* from WORKER_DESCRIBE */
	uint64_t unsettled;   /* a write in the same clock tick could have kept the stamp */
};

struct worker_request {
	uint32_t op;
	uint32_t attached; /* a bit for each enum worker_file */
	uint64_t input_size;
	uint64_t max_reply;
	uint64_t state; /* names what the worker keeps between requests; never reused */
	struct worker_expectation expected;
	uint64_t symbolizer; /* names one set of files; never 0, and never reused */
	uint64_t split_id;   /* the unit that WORKER_FILE_SPLIT may hold; without that, none does */
	uint64_t keep[WORKER_MAX_SYMBOLIZERS];
	struct elf_build_id build_id;
	uint32_t address_count; /* or of questions */
	union {
		uint64_t addresses[WORKER_MAX_ADDRESSES];
		struct call_question questions[WORKER_MAX_QUESTIONS];
	};
};

struct worker_reply {
	int64_t error;
	/*
	 * Of a compact table. For WORKER_LINES, the addresses left unanswered, and for
	 * WORKER_DESCRIBE with -ESTALE, the fingerprint.
	 */
	uint64_t rows;
	uint64_t size; /* of the payload that follows */
};

struct worker_description {
	struct elf_description elf;
	struct runtime_info runtime;
	uint64_t fingerprint;
	/* What the kernel reports for a mapping of the file, which stat() may not; 0 if unknown. */
	uint64_t mapped_device;
	uint64_t mapped_inode;
};

/* Followed by the module's name and `count` symbols. Nothing in a reply of names is aligned. */
struct worker_names {
	uint64_t function_start;
	uint16_t count;
	uint16_t module_size; /* as the sizes below */
	uint16_t kind;	    /* the enum stackd_frame_kind of a runtime that gave the names, or 0 */
	uint8_t is_wrapper; /* see struct reader_name */
	uint8_t lacks_cfi;
	uint8_t guesses_inlines;
	uint8_t unused[7];
};

/* Follows the last answer if the next address needs a split unit's file. */
struct worker_split_wanted {
	uint64_t id;
	char path[PATH_MAX];
};

/* Followed by the two strings. A size includes the NUL, and is 0 for an unknown name. */
struct worker_symbol {
	uint32_t line;
	uint16_t function_size;
	uint16_t file_size;
};

#define BUILD_ID_TEXT_SIZE (2 * ELF_MAX_BUILD_ID + 1)

static inline void build_id_format(const struct elf_build_id *id, char text[BUILD_ID_TEXT_SIZE])
{
	for (uint32_t i = 0; i < id->size; i++) {
		*text++ = "0123456789abcdef"[id->bytes[i] >> 4];
		*text++ = "0123456789abcdef"[id->bytes[i] & 15];
	}
	*text = '\0';
}
