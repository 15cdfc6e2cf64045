/*
 * Other code that a process generates, such as PCRE's in nginx, comes to this runtime too. It often
 * has no frame pointer, so its caller is guessed: the nearest return address into a file that
 * follows a computed call.
 */
#pragma once

#include "bpf/runtimes/luajit/work.h"
#include "bpf/tracer/code.h"
#include "bpf/unwind/walk.h"

#include "bpf/unwind/arch/x86_64/calls.h"

#define LUAJIT_FOREIGN_WORDS 512

/* Tries one word in each call. Returns as a step does. */
static __always_inline bool luajit_unwind_foreign(struct scratch *scratch, struct luajit_work *work)
{
	struct walk *walk = walk_of(scratch);
	__u64 slot = walk->sp + work->searched++ * sizeof(__u64);

	/* A frame pointer into the frame leads to a record, which the usual guess follows. */
	if (work->searched > LUAJIT_FOREIGN_WORDS || slot == walk->fp ||
	    !walk_read(walk, slot, &work->found)) {
		work->searched = 0;
		return false;
	}
	if (!find_mapping(&scratch->process, work->found, &work->mapping) ||
	    work->mapping.state == MAPPING_ANONYMOUS ||
	    !arch_ends_with_computed_call(read_user_word(work->found - sizeof(__u64))))
		return true;
	work->searched = 0;
	walk_push(walk, walk->pc, walk->module, walk->flags);
	if (walk->end == WALK_RUNNING)
		walk_advance(walk, work->found, slot - ARCH_RA_OFFSET,
			     FRAME_RETURN | FRAME_GUESSED);
	return true;
}
