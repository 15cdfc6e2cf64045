/*
 * How the entry for task iterators reads a task that is not the current one.
 *
 * bpf_copy_from_user_task() wants the task's pointer, which Linux 6.1 can't pass to a global
 * subprogram. So the walker reads from a mirror, which holds copies of some of the task's pages. A
 * read that finds no copy fails and notes what it wanted. That makes the pass void: it gives no id
 * and sends nothing. The entry then copies those pages and starts another pass.
 *
 * bpf/tracer/other_task.h fills the mirror. daemon/bpf/redirect.c turns the walker's calls of
 * helpers into uses of it as it loads that entry, so the other entries pay nothing.
 */
#pragma once

#include "bpf/abi/types.h"
#include "proto/records.h"

#define MIRROR_PAGE_SHIFT 12
#define MIRROR_PAGE_SIZE (1 << MIRROR_PAGE_SHIFT)
#define MIRROR_PAGES 1024
#define MIRROR_INDEX_BITS 18
#define MIRROR_WANTED_BITS 7
#define MIRROR_WANTED (1 << MIRROR_WANTED_BITS)

/* In the instruction after a call, this says that the call is to stay. */
#define MIRROR_REAL_CALL 0x7ea1ca11

/* What serves the reads that begin in one page. It is longer if one of them has crossed its end. */
struct mirror_range {
	__u64 start;
	__u64 copy;	/* a kernel address */
	__u32 tried;	/* bytes; 0 if the range is unused */
	__u32 readable; /* the first of those */
	__u64 was_read;
};

struct mirror_read {
	__u64 address, size;
};

struct mirror {
	struct mirror_read wanted[MIRROR_WANTED]; /* the last one takes whatever doesn't fit */
	struct mirror_range ranges[MIRROR_PAGES];
	__u16 index[1 << MIRROR_INDEX_BITS]; /* of a page's range, by mirror_hash(); may be stale */
	__u8 pages[MIRROR_PAGES][MIRROR_PAGE_SIZE];
};

struct mirror_state {
	__u64 wanted_count;
	__u64 salt;	 /* odd, and changed until no two ranges have one hash */
	__u64 is_closed; /* it takes no more pages, so a read without a copy just fails */
	__u64 range_count, page_count;
	__u64 indexed; /* ranges, under the present salt */
	__u64 is_held;
	__u64 fence; /* stays 0 */

	/* What the helpers would give if the task were the current one. */
	__u64 task, pid_tgid, uid_gid;

	/* The copies hold for as long as the task has not run. */
	__u64 start_time, switches, mm;
	__u64 is_under_way;
};

static inline __attribute__((always_inline)) __u64 mirror_hash(__u64 address, __u64 salt)
{
	return (address >> MIRROR_PAGE_SHIFT) * salt >> (64 - MIRROR_INDEX_BITS);
}

enum own_sample {
	SAMPLE_IDLE,
	SAMPLE_WANTED,
	SAMPLE_TAKEN,
};

struct taken_thread {
	struct record_thread record;
	__u32 process; /* its pid in the daemon's namespace */
	__u32 own_tid; /* in its own namespace */
};

/* A call that the daemon makes in a session's name: see daemon/bpf/task_walker.c. */
struct own_call {
	__u64 token, flags;
	__u32 skips_memory;
	__u32 sample; /* an enum own_sample */
	__s32 sample_result;
	__u32 padding;
	struct taken_thread thread;
};
