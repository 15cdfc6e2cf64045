/*
 * The VM's intrinsics and other routines share a few blobs, and a list has the name and the extent
 * of each. It grows while the VM runs. See src/hotspot/share/runtime/stubCodeGenerator.hpp.
 */
#pragma once

#include "bpf/runtimes/hotspot/blobs.h"

#define HOTSPOT_MAX_ROUTINES 1024
#define HOTSPOT_ROUTINE_SHIFT 6 /* pcs this close share a place in the cache */

static __always_inline bool hotspot_in_routine(const struct hotspot_routine *routine, __u64 pc)
{
	return pc >= routine->start && pc < routine->end;
}

/* Stops with `entry` at the routine that has the `pc`, or else at 0. */
LOOP_CALLBACK_ON(hotspot_take_routine, struct hotspot_routine_search *search)
{
	read_user(&search->routine, sizeof(search->routine), search->entry);
	if (hotspot_in_routine(&search->routine, search->pc))
		return true;
	search->entry = search->routine.next;
	return !search->entry;
}

/* Sets the step's `routine`. The whole blob stands for one that is not listed. */
static __always_inline void hotspot_find_routine(struct hotspot_step *step,
						 const struct hotspot_vm *vm, __u64 pc)
{
	__u64 key = tag_mix(RUNTIME_NUMBER_hotspot, ~(pc >> HOTSPOT_ROUTINE_SHIFT)), unused;
	struct hotspot_routine_search *search = &step->search;

	search->pc = pc;
	if (memo_get(step->cache_key, key, &search->entry, &unused) &&
	    read_user(&search->routine, sizeof(search->routine), search->entry) &&
	    hotspot_in_routine(&search->routine, pc))
		return;
	search->entry = hotspot_root(NULL, vm, vm->roots.stubs);
	bpf_loop(HOTSPOT_MAX_ROUTINES, hotspot_take_routine, &search, 0);
	if (hotspot_in_routine(&search->routine, pc) &&
	    hotspot_in_blob(step, search->routine.start))
		memo_put(key, search->entry, 0);
	else
		search->routine =
			(struct hotspot_routine){.name = step->blob.name,
						 .start = step->blob.address,
						 .end = step->blob.address + step->blob.size};
}
