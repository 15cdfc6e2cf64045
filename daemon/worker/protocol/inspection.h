/*
 * WORKER_INSPECT: names a runtime's frames, from its symbol records and its process's memory.
 *
 * The input is a struct inspect_request, then its questions, then the path of WORKER_FILE_WANTED if
 * that is attached, then the records, each after its size as a uint32_t. The payload is a struct
 * inspect_reply, then the answers, then the path of a file that the next question needs.
 */
#pragma once

#include "bpf/abi/runtime_info.h"
#include "daemon/base/util.h"

/* The worker answers no further question once its payload is this large. */
#define INSPECT_FULL_REPLY (2 * MIB)

/* In place of a path: the file that holds the runtime. */
#define INSPECT_RUNTIME_FILE "/"

struct inspect_request {
	struct runtime_info info;
	uint64_t bias; /* of the runtime's file */
	uint32_t question_count;
	uint32_t path_size; /* with the NUL; 0 if no file was wanted */
};

/* One of the runtime's frames, and the circumstances of its stack. */
struct runtime_frame {
	uint64_t ip;
	uint32_t flags; /* as in struct walk_frame */
	uint32_t lines; /* the session asked for lines and inlined frames */
	uint64_t time_ns;
};

/* Bits of `flags` in struct inspect_reply. */
#define INSPECT_DROPPED 1 /* the worker has dropped records, which BPF must send again */
#define INSPECT_GONE 2	  /* the process has ended */

struct inspect_reply {
	uint64_t kept_bytes;
	int32_t prepared; /* see `prepare` in struct inspector; unless 0, nothing is answered */
	uint32_t flags;
	uint32_t answer_count; /* for the first questions */
	uint32_t path_size;
	/* Of the info, as it was prepared. */
	char version[sizeof(((struct runtime_info *)0)->version)];
	uint32_t padding;
	uint64_t data[RUNTIME_DATA_SIZE / sizeof(uint64_t)];
};

/* An answer is one of these as a uint32_t. A struct worker_names follows the last two. */
enum inspect_answer {
	INSPECT_UNNAMED,
	INSPECT_NAMED,
	INSPECT_NAMED_SO_FAR, /* a later record may give better names */
};
