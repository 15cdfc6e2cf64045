/* Follows one perf map or jitdump as it grows or is rewritten. It blocks: for job threads. */
#pragma once

#include "daemon/runtimes/jit/index.h"
#include "daemon/runtimes/jit/jitdump.h"
#include "daemon/runtimes/jit/perf_map.h"
#include "daemon/runtimes/jit/writer.h"

/* How much is read at a time, which bounds the event loop's work on the result. */
#define JIT_SLICE_SIZE (512 * KIB)

/* If more of a perf map is unread, only this much of its end is: the index holds no more. */
#define JIT_MAX_UNREAD (2 * JIT_TABLE_SIZE)

struct jit_source {
	enum jit_format format;
	uint64_t offset;      /* of the first byte that the parser is not done with */
	uint64_t fingerprint; /* of what comes before */
	struct file_version version;
	uint64_t caught_up_ns; /* what was written before this has been read */
	bool believed;	       /* it was written to in the process's lifetime */
	struct perf_map_parser map;
	struct jitdump_parser dump;
};

struct jit_slice {
	struct jit_batch batch;
	struct jit_interval written;
	bool restarts;	     /* the batch does not continue what came before */
	uint64_t restart_ns; /* for jit_index_restart() */
	bool more;
};

/* `replaced` says that `fd` is another file than before. `out` is zeroed. */
void jit_source_read(struct jit_source *source, int fd, bool replaced, uint64_t process_started_ns,
		     struct jit_slice *out);

void jit_source_release(struct jit_source *source);
