/* The state of the live step, which lasts through one event. */
#pragma once

#include "bpf/runtimes/interpreter/groups.h"
#include "bpf/runtimes/luajit/layout.h"

/* How many coroutines can be in the middle of being walked. */
#define LUAJIT_BOOKMARKS 4

/* A snapshot's slots are numbered by a byte. */
#define LUAJIT_SNAPSHOT_SLOTS 256

enum luajit_frame_kind {
	LUAJIT_FRAME_UNREADABLE,
	LUAJIT_FRAME_LUA,
	LUAJIT_FRAME_C,
	LUAJIT_FRAME_HIDDEN,
};

/* Where a coroutine's frames go on at its next C frame. It has only its innermost base itself. */
struct luajit_bookmark {
	__u64 coroutine, c_frame, base;
};

struct luajit_work {
	struct interpreter_work shared;

	/* The native frame. `c_frame` is 0 for code that has none. */
	__u64 frame_end, c_frame, outer_c_frame, saved_pc;
	__u64 coroutine_address, saved_base;
	struct luajit_coroutine coroutine;

	/* The Lua frame that is next. Its `pc` is the instruction that it runs, or 0. */
	__u64 base, pc;
	__u64 link; /* 0 if it is in its slot */
	__u64 kind; /* an enum luajit_frame_kind */
	__u64 bytecode;
	struct luajit_prototype prototype;

	/* What was read for earlier frames. */
	__u64 closure, closure_kind;
	__u64 tagged_bytecode, tagged_call;
	struct interpreter_text file;

	struct luajit_bookmark bookmarks[LUAJIT_BOOKMARKS];
	__u64 next_bookmark;

	/* The trace that runs the group, if `trace_base` is not 0. */
	struct luajit_trace trace;
	__u64 trace_base;
	__u64 certain_base; /* frames above it may not be running */
	__u64 entry_pc;	    /* where the trace begins, until the first frame is shown */

	/* The search for the caller of code that is not LuaJIT's. */
	__u64 searched;
	struct mapping mapping;

	/* For loops. */
	__u64 cursor, found, slot, step;
	__u64 next_count;
};

_Static_assert(sizeof(struct luajit_work) <= sizeof(struct interpreter_scratch), "it fits");

/* The snapshots before and after a trace's pc. They are in the collection's `memory`. */
struct luajit_snapshots {
	__u32 own_entries[LUAJIT_SNAPSHOT_SLOTS], next_entries[LUAJIT_SNAPSHOT_SLOTS];
	struct {
		__u16 own, next; /* references, or 0 */
	} slots[LUAJIT_SNAPSHOT_SLOTS];
} __attribute__((may_alias));

_Static_assert(sizeof(struct luajit_snapshots) <= sizeof(((struct collection *)0)->memory),
	       "they fit");

/* All bits or none, for numbers below 2^63. */
static __always_inline __u64 luajit_mask_if_equal(__u64 first, __u64 second)
{
	__s64 difference = (__s64)(first ^ second) - 1;

	make_opaque(difference);
	return difference >> 63;
}

/*
 * A chunk's prototypes and strings lie together, as do its closures. So objects are read by aligned
 * blocks, with a margin for one that crosses a block's end.
 */
#define LUAJIT_BLOCK 512ULL
#define LUAJIT_MARGIN 128ULL

/* Closures have a window that stays, since no table of lines needs it. */
#define LUAJIT_KIND_CLOSURE INTERPRETER_LINES

/* As interpreter_view(), for up to LUAJIT_MARGIN bytes. */
static __always_inline const __u8 *luajit_view(struct luajit_work *work, __u64 kind, __u64 address,
					       __u64 size)
{
	__u64 offset = wrap(address, LUAJIT_BLOCK);
	const __u8 *block =
		interpreter_view(&work->shared, kind, address - offset,
				 LUAJIT_BLOCK + (offset + size - 1) / LUAJIT_BLOCK * LUAJIT_MARGIN);

	return block ? block + offset : NULL;
}

#define LUAJIT_VIEW(type, work, kind, address)                                \
	({                                                                    \
		_Static_assert(sizeof(type) <= LUAJIT_MARGIN, "it fits");     \
		(const type *)luajit_view(work, kind, address, sizeof(type)); \
	})

/* Gives 0 for what can't be read. */
static __always_inline __u64 luajit_word(struct luajit_work *work, __u64 kind, __u64 address)
{
	const __u64 *word = LUAJIT_VIEW(__u64, work, kind, address);

	return word ? *word : 0;
}

static __always_inline __u64 luajit_global(struct luajit_work *work, __u32 offset)
{
	return luajit_word(work, INTERPRETER_KIND_OTHER, work->coroutine.global + offset);
}

static __always_inline __u32 luajit_instruction(struct luajit_work *work, __u64 pc)
{
	return luajit_word(work, INTERPRETER_KIND_CODE, pc);
}

static __always_inline bool luajit_owns_pc(const struct luajit_work *work, __u64 pc)
{
	return pc - work->bytecode < work->prototype.instruction_count * LUAJIT_INSTRUCTION;
}
