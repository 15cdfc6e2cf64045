/*
 * The records in a session's ring buffer, and the session's id counter. Both are public: see
 * docs/protocol.md. Integers are in the machine's byte order. A reader skips records of unknown
 * type or version and ignores bytes past the fields that it knows.
 */
#pragma once

#include <linux/types.h>

#define RECORD_VERSION 1
#define RECORD_MAX_SIZE (512 * 1024)

enum record_type {
	RECORD_STACK = 1,
	RECORD_EVENT = 2,
	RECORD_LOSS = 3,
	RECORD_THREAD = 4, /* only in the file that GetThreads gives */
};

struct record_header {
	__u32 size; /* of the whole record */
	__u16 type;
	__u16 version;
};

#define RECORD_STACK_LABELS_CUT (1 << 0)
#define RECORD_STACK_HAS_REFUSAL \
	(1 << 1) /* a struct record_refusal follows the struct record_stack */

/* Offsets count from the record's start. A string is the offset of NUL-ended bytes, 0 if absent. */
struct record_stack {
	struct record_header header;
	__u32 id;
	__u32 canonical_id;
	__u16 end; /* enum stackd_end */
	__u16 flags;
	__u16 frame_size;
	__u16 label_size;
	__u32 frame_count;
	__u32 label_count;
	__u32 frames_offset;
	__u32 labels_offset;
};

#define RECORD_REFUSAL_SUSPECTED (1 << 0)

struct record_refusal {
	__u32 program;
	__u32 runtime;
	__u32 version;
	__u32 flags;
};

#define RECORD_FRAME_INLINED (1 << 0)
#define RECORD_FRAME_GUESSED (1 << 1)
#define RECORD_FRAME_WORD_SHIFT 4 /* the bits from here on are the index of the frame's word */

struct record_frame {
	__u64 ip;
	__u64 address;
	__u64 offset;
	__u32 function;
	__u32 module;
	__u32 build_id;
	__u32 file;
	__u32 line;
	__u16 kind; /* enum stackd_frame_kind */
	__u16 flags;
};

struct record_label {
	__u32 key;
	__u32 value;
};

/* Written by the entry program itself, so it can come before the record of its stack. */
struct record_event {
	struct record_header header;
	__u32 stack_id;
	__u32 pid;
	__u32 tid;
	__u32 cpu;
	__u64 time_ns;
	__u64 cgroup_id;
	__u64 value;
	char comm[16];
};

struct record_thread {
	struct record_header header;
	__s32 stack_id; /* or a negative errno */
	__u32 pid;
	__u32 tid;
	__u32 cpu;
	__u64 time_ns;
	__u64 cgroup_id;
	char comm[16];
	char state;
	__u8 reserved[3];
	/* Strings, as in a struct record_stack. Only a runtime's task has a `kind`, and a `tid` of
	 * 0. */
	__u32 name;
	__u32 kind;
	__u32 waiting;
	__u64 task_id;
};

struct record_loss {
	struct record_header header;
	__u16 kind;  /* enum stackd_loss_kind */
	__u16 cause; /* enum stackd_loss_cause */
	__u32 first_id;
	__u64 count;
};

/*
 * The value at key 0 of the session's `ids` array, which can be mapped. The client's descriptor
 * keeps it readable after the daemon has died. Each new stack takes the next turn. Up to
 * RECORD_MAX_ID the turn is the id, and after that the id is one of the client's spares.
 */
struct record_ids {
	__u64 next_id; /* the first turn that has not been taken */
	__u64 held;    /* given out and not forgotten */
};

#define RECORD_MAX_ID 0x7fffffff

/* Further on in the same array, at Open's `shared_offset`. */
struct record_shared {
	__u64 lost_events;
	__u64 reserved;
	__u32 spare_ids[]; /* by turn, modulo Open's `spare_count`; the client writes them */
};

_Static_assert(sizeof(struct record_stack) == 40, "public layout");
_Static_assert(sizeof(struct record_refusal) == 16, "public layout");
_Static_assert(sizeof(struct record_frame) == 48, "public layout");
_Static_assert(sizeof(struct record_event) == 64, "public layout");
_Static_assert(sizeof(struct record_loss) == 24, "public layout");
