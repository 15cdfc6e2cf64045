/*
 * The frames of a trace. See src/lj_snap.c in LuaJIT.
 *
 * A trace inlines calls, and records its frames only where it may have to leave: in snapshots. The
 * code between two of them may have returned from some of the first one's frames, and called
 * others. So only the frames that both have are known to be running. Nor is a snapshot's pc where
 * the code is, but where the interpreter would go on, which is often the branch that is not taken.
 */
#pragma once

#include "bpf/runtimes/luajit/work.h"

#define LUAJIT_MAX_SNAPSHOTS 512
#define LUAJIT_MAX_TRACE_NUMBER 0xffff

/* Sets `trace`, and returns whether that has the address. */
static __always_inline bool luajit_read_trace(struct luajit_work *work,
					      const struct luajit_info *info, __u32 number,
					      __u64 address)
{
	const struct luajit_trace *trace;
	__u64 at;

	if (number > LUAJIT_MAX_TRACE_NUMBER)
		return false;
	at = read_user_word(luajit_global(work, info->traces) + number * sizeof(at));
	trace = LUAJIT_VIEW(struct luajit_trace, work, INTERPRETER_INDEX, at);
	if (!trace)
		return false;
	work->trace = *trace;
	return work->trace.type == LUAJIT_TRACE &&
	       address - work->trace.code < work->trace.code_size;
}

static __always_inline struct luajit_snapshot luajit_snapshot_at(struct luajit_work *work,
								 __u64 index)
{
	const struct luajit_snapshot *snapshot =
		LUAJIT_VIEW(struct luajit_snapshot, work, INTERPRETER_INDEX,
			    work->trace.snapshots + index * sizeof(*snapshot));

	return snapshot ? *snapshot : (struct luajit_snapshot){0};
}

/* Sets `cursor` to the last snapshot whose code begins at or before an offset. */
static __always_inline void luajit_find_snapshot(struct luajit_work *work, __u64 offset)
{
	work->cursor = 0;
#pragma clang loop unroll(disable)
	for (__u64 distance = LUAJIT_MAX_SNAPSHOTS / 2; distance; distance /= 2) {
		__u64 tried = *(volatile __u64 *)&work->cursor + distance;

		if (tried < work->trace.snapshot_count &&
		    luajit_snapshot_at(work, tried).code_offset <= offset)
			work->cursor = tried;
	}
}

/* The word after a snapshot's entries, or 0. */
static __always_inline __u64 luajit_snapshot_end(struct luajit_work *work,
						 struct luajit_snapshot snapshot)
{
	__u64 index = (__u64)snapshot.first_entry + snapshot.entry_count;

	return luajit_word(work, INTERPRETER_INDEX, work->trace.entries + index * sizeof(__u32));
}

static __always_inline bool luajit_copy_entries(const struct luajit_work *work,
						struct luajit_snapshot snapshot, __u32 *out)
{
	return read_user(out, wrap(snapshot.entry_count, LUAJIT_SNAPSHOT_SLOTS) * sizeof(*out),
			 work->trace.entries + snapshot.first_entry * sizeof(*out));
}

struct luajit_comparison {
	struct luajit_work *work;
	struct luajit_snapshots *snapshots;
};

/*
 * Takes the next snapshot's entries and then the own one's, which ascend. Raises `certain_base` for
 * each frame that both have. `step` is cleared at the first that differs.
 */
LOOP_CALLBACK(luajit_compare_entry, const struct luajit_comparison *loop)
{
	struct luajit_snapshots *snapshots = loop->snapshots;
	struct luajit_work *work = loop->work;
	__u32 entry, slot;

	if (index < work->next_count) {
		entry = ELEMENT(snapshots->next_entries, index);
		ELEMENT(snapshots->slots, LUAJIT_ENTRY_SLOT(entry)).next = entry;
		return false;
	}
	entry = ELEMENT(snapshots->own_entries, index - work->next_count);
	slot = LUAJIT_ENTRY_SLOT(entry);
	ELEMENT(snapshots->slots, slot).own = entry;
	if (slot < 2 || !(entry & (LUAJIT_ENTRY_IS_LINK | LUAJIT_ENTRY_IS_PC)))
		return false;
	if (ELEMENT(snapshots->slots, slot).next != (__u16)entry ||
	    ELEMENT(snapshots->slots, slot - 1).next != ELEMENT(snapshots->slots, slot - 1).own)
		work->step = false;
	if (work->step && (entry & LUAJIT_ENTRY_IS_LINK))
		work->certain_base = work->trace_base + (slot - 1) * LUAJIT_SLOT;
	return false;
}

/*
 * For an offset in `trace`, sets the innermost frame of its snapshot. `has_rebased` says that the
 * VM's base is already that frame's, as at a trace's very end. Returns whether it could.
 */
GLOBAL_SUBPROG int luajit_enter_trace(struct luajit_work *work, struct collection *collection,
				      __u64 offset, __u32 has_rebased)
{
	struct luajit_comparison loop = {.work = work};
	struct luajit_snapshot own, next = {0};
	__u64 inlined;
	bool is_last;

	if (!work || !collection)
		return false;
	loop.snapshots = (void *)collection->memory;
	luajit_find_snapshot(work, offset);
	is_last = work->cursor + 1 >= work->trace.snapshot_count;
	own = luajit_snapshot_at(work, work->cursor);
	work->entry_pc = luajit_snapshot_end(work, luajit_snapshot_at(work, 0)) >> 8;
	work->found = luajit_snapshot_end(work, own);
	work->pc = work->found >> 8;
	inlined = (work->found & 0xff) * LUAJIT_SLOT;
	if (has_rebased && is_last)
		work->trace_base -= inlined;
	work->base = work->trace_base + inlined;
	work->certain_base = work->trace_base;
	work->step = true;
	if (inlined) {
		if (!is_last)
			next = luajit_snapshot_at(work, work->cursor + 1);
		/* A read that fails gives zeros, in one instruction. */
		bpf_probe_read_kernel(loop.snapshots->slots, sizeof(loop.snapshots->slots), NULL);
	} else {
		/* Only the first slot can matter: a tail call may have replaced the function. */
		loop.snapshots->slots[0].own = 0;
		own.entry_count = own.entry_count != 0;
	}
	work->next_count = next.entry_count;
	if (!work->pc || !luajit_copy_entries(work, own, loop.snapshots->own_entries) ||
	    (next.entry_count && !luajit_copy_entries(work, next, loop.snapshots->next_entries)))
		return false;
	bpf_loop(next.entry_count + own.entry_count, luajit_compare_entry, &loop, 0);
	/* What follows the last snapshot only writes it to the stack. */
	if (is_last && !work->trace.loop_offset)
		work->certain_base = work->base;
	return true;
}
