/* The maps, and the constants that the daemon sets for each load. */
#pragma once

#include "bpf/abi/ids.h"
#include "bpf/abi/map_values.h"
#include "bpf/abi/mirror.h"
#include "bpf/abi/raw.h"
#include "bpf/tracer/kernel/types.h"
#include "proto/maps.bpf.h"

#define MAX_PROCESSES 65536
#define MAX_ATTACHMENTS 16384

/* Everything that one call works on. Slot n of a CPU owns that CPU's scratch n. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it aligns the window */
struct scratch {
	struct walk walk;
	struct process_entry process;
	__u64 window_limit; /* offsets below this have a whole word in `window` */
	__u32 session;
	__u16 collected; /* whether the slot's `struct collection` belongs to this call */
	__u16 walks_ahead;
	struct {
		__u64 start_time;
		__u64 publications; /* the count when `process` was copied; 0 if it is stale */
		__u32 tgid, pid;
	} last_caller; /* see caller.h */
	union {
		struct raw_header header;
		struct raw_stack stack;
		struct raw_snapshot snapshot;
	};
	__u8 window_padding[64 - __builtin_offsetof(struct raw_page, data)]
		__attribute__((aligned(64)));
	/* The copy of the stack that the walker reads. A snapshot sends its pages from here. */
	struct raw_page window;
	__u64 window_overrun; /* only so that the verifier sees a word at the last offset fit */
};

_Static_assert(sizeof(struct scratch) <= 32768, "the most that a per-CPU value can hold");
_Static_assert(__builtin_offsetof(struct scratch, window.data) % 64 == 0, "copies are faster so");

static __always_inline struct scratch *holder_of(struct walk *walk)
{
	return container_of(walk, struct scratch, walk);
}

static __always_inline struct walk *walk_of(struct scratch *holder)
{
	return &holder->walk;
}

/* The runtimes' working memory for one call. It would not fit into `struct scratch`. */
struct collection {
	struct capture capture;
	__u32 attachment_module; /* of the runtime that is collecting, or making a live step */
	__u32 part_index;	 /* the same */
	__u16 wants_labels, is_native;
	__u32 copied_module; /* whose attachment is the search's copy, or 0 */
	/* These are for walk_ahead(). */
	__u8 stepped_live, run_is_open, has_resumed, stands_alone, is_unlisted_file;
	__u32 single_steps; /* how many more are each to make a run of their own */
	struct live_position run_start;
	__u64 pc, sp;	 /* of the leaf */
	__u64 cache_key; /* the process's */
	struct raw_symbol_record record;
	__u64 memory[512]; /* for the state of its loops, and for what it reads */
};

_Static_assert(sizeof(struct collection) <= 32768, "the most that a per-CPU value can hold");

/* A map of arrays of any length, which the daemon writes through mmap. */
#define ARRAYS_MAP(name, count, value_type)                                          \
	struct {                                                                     \
		__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);                            \
		__uint(max_entries, count);                                          \
		__type(key, __u32);                                                  \
		__array(                                                             \
			values, struct {                                             \
				__uint(type, BPF_MAP_TYPE_ARRAY);                    \
				__uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP); \
				__uint(max_entries, 1);                              \
				__uint(key_size, sizeof(__u32));                     \
				__uint(value_size, sizeof(value_type));              \
			});                                                          \
	} name SEC(".maps")

ARRAY_MAP(control, BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE, 1, struct control);
ARRAY_MAP(call_slots, BPF_MAP_TYPE_PERCPU_ARRAY, 0, 1, struct stackd_slots);
ARRAY_MAP(scratch, BPF_MAP_TYPE_PERCPU_ARRAY, 0, STACKD_SLOTS_PER_CPU, struct scratch);
ARRAY_MAP(collections, BPF_MAP_TYPE_PERCPU_ARRAY, 0, STACKD_SLOTS_PER_CPU, struct collection);
ARRAY_MAP(sessions, BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE, MAX_SESSIONS, struct session_entry);
/* The daemon multiplies its size by the number of CPUs. */
ARRAY_MAP(call_counters, BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE, MAX_SESSIONS, struct call_counters);
ARRAY_MAP(activity, BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE, ACTIVITY_SLOTS, struct activity);
ARRAY_MAP(staging, BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE, 1, struct staging);
ARRAY_MAP(processes, BPF_MAP_TYPE_HASH, BPF_F_NO_PREALLOC, MAX_PROCESSES, struct process_entry);
ARRAY_MAP(attachments, BPF_MAP_TYPE_HASH, BPF_F_NO_PREALLOC, MAX_ATTACHMENTS, struct attachment);
/* The table pool. It is no BPF_MAP_TYPE_ARENA, but its pin and GetMaps have this name. */
ARRAYS_MAP(arena, TABLE_POOL_MAX_CHUNKS, struct table_pool_block);
ARRAYS_MAP(session_ids, MAX_SESSIONS, struct id_cell);

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, MAX_SESSIONS);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_RINGBUF);
			__uint(max_entries, 1 << 16);
		});
} session_rings SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RAW_RING_SIZE);
} raw_ring SEC(".maps");

/* Stays empty, and each load has its own: see native_tracer_entry(). */
struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} no_programs SEC(".maps");

const volatile bool trace_walks;
const volatile __u32 kernel_page_size;
/* A bit for each runtime's number. The verifier never looks at the code of one that is off. */
const volatile __u32 runtimes_on;
/* The kernel stack starts in the BPF program itself, not at the event's saved registers. */
const volatile bool stack_starts_in_program;
/* The event can come in the middle of the kernel's handling of a uprobe. */
const volatile bool interrupts_uprobes;
/* The entry is for perf events. */
const volatile bool takes_samples;
/* The entry is for task iterators. Its "current" task and user memory are the iterator's task's. */
const volatile bool walks_other_task;

struct mirror_state mirror_state;
struct own_call own_call;

/* Whether a read has failed only for want of a copy. Nothing may be sent or cached then. */
static __always_inline bool pass_is_void(void)
{
	return walks_other_task && *(volatile __u64 *)&mirror_state.wanted_count &&
	       !mirror_state.is_closed;
}

/* bpf_find_vma() does not take the pointer that the walker has of another task. */
#define find_current_vma(address, callback, data) \
	(walks_other_task ? -EBUSY                \
			  : bpf_find_vma(bpf_get_current_task_btf(), address, callback, data, 0))

#define trace_walk(format, ...)                                       \
	do {                                                          \
		if (trace_walks)                                      \
			bpf_printk("stackd: " format, ##__VA_ARGS__); \
	} while (0)

static __always_inline bool runtime_is_on(__u32 number)
{
	return runtimes_on & 1U << number;
}

/* A number at any offset in an array of bytes. clang would read `&bytes[offset]` byte by byte. */
#define LOAD_AT(type, bytes, offset) (*(const type *)((bytes) + (offset)))

static __always_inline void *array_at(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

static __always_inline struct collection *lane_collection(const struct scratch *work)
{
	return array_at(&collections, work->header.lane % STACKD_SLOTS_PER_CPU);
}

/* What the runtimes have collected for this call, or NULL. */
static __always_inline struct collection *call_collection(const struct scratch *work)
{
	return runtimes_on && work->collected ? lane_collection(work) : NULL;
}

static __always_inline struct capture *call_capture(const struct scratch *work)
{
	struct collection *collection = call_collection(work);

	return collection ? &collection->capture : NULL;
}
