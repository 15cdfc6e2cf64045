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

/* Sets `trace`, and returns whether that has the address. */
static __always_inline bool luajit_read_trace(struct luajit_work *work,
					      const struct luajit_info *info, __u32 number,
					      __u64 address)
{
	__u64 traces = read_user_word(work->coroutine.global + info->traces);

	return number <= 0xffff &&
	       read_user(&work->trace, sizeof(work->trace),
			 read_user_word(traces + number * sizeof(__u64))) &&
	       work->trace.type == LUAJIT_TRACE &&
	       address - work->trace.code < work->trace.code_size;
}

static __always_inline struct luajit_snapshot luajit_snapshot_at(struct luajit_work *work,
								 __u64 index)
{
	__u64 address = work->trace.snapshots + index * sizeof(struct luajit_snapshot);
	const __u8 *block =
		interpreter_view(&work->shared, INTERPRETER_INDEX, address & -LUAJIT_BLOCK,
				 LUAJIT_BLOCK + sizeof(struct luajit_snapshot));

	if (!block)
		return (struct luajit_snapshot){0};
	return LOAD_AT(struct luajit_snapshot, block, wrap(address, LUAJIT_BLOCK));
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

/* Returns how many entries it has copied, or -1. Sets `found` to the word after them. */
static __always_inline __s64 luajit_copy_entries(struct luajit_work *work, __u64 index, __u32 *out)
{
	struct luajit_snapshot snapshot = luajit_snapshot_at(work, index);
	__u64 size = wrap(snapshot.entry_count, LUAJIT_SNAPSHOT_SLOTS) * sizeof(*out);

	if (!read_user(out, size + sizeof(__u64),
		       work->trace.entries + snapshot.first_entry * sizeof(*out)))
		return -1;
	work->found = LOAD_AT(__u64, (const __u8 *)out, size);
	return snapshot.entry_count;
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
	__u64 inlined;
	bool is_last;

	if (!work || !collection)
		return false;
	loop.snapshots = (void *)collection->memory;
	luajit_find_snapshot(work, offset);
	is_last = work->cursor + 1 >= work->trace.snapshot_count;

	luajit_copy_entries(work, 0, loop.snapshots->own_entries);
	work->entry_pc = work->found >> 8;
	work->next_count =
		is_last ? 0
			: luajit_copy_entries(work, work->cursor + 1, loop.snapshots->next_entries);
	work->own_count = luajit_copy_entries(work, work->cursor, loop.snapshots->own_entries);
	if ((work->own_count | work->next_count) >= LUAJIT_SNAPSHOT_SLOTS)
		return false;
	work->pc = work->found >> 8;
	inlined = (work->found & 0xff) * LUAJIT_SLOT;
	if (has_rebased && is_last)
		work->trace_base -= inlined;
	work->base = work->trace_base + inlined;
	work->certain_base = work->trace_base;
	work->step = true;
	/* A read that fails gives zeros, in one instruction. */
	bpf_probe_read_kernel(loop.snapshots->slots, sizeof(loop.snapshots->slots), NULL);
	bpf_loop(work->next_count + work->own_count, luajit_compare_entry, &loop, 0);
	/* What follows the last snapshot only writes it to the stack. */
	if (is_last && !work->trace.loop_offset)
		work->certain_base = work->base;
	return true;
}
