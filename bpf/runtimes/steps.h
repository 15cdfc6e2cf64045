/*
 * Calls a runtime's step, for both BPF and the host. Include it after walk.h. A runtime's step.h
 *has
 *
 *	WALK_INLINE bool NAME_step(struct walk *walk, struct capture *capture,
 *				   struct capture_part *part, __u32 role)
 *
 * which is called for a frame in one of its ranges, before that is recorded. `part` is NULL if
 * nothing was collected. It returns false to have the frame recorded and unwound as any other. Or
 * it does some work itself, by walk_push(), walk_advance() or setting `end`, and returns true: if
 *it has left the pc alone it is then called again, so an interpreter adds one frame a call.
 */
#pragma once

#include "capture.h"

/* Lets the walk go on, but not count as complete. The first reason stays. */
WALK_INLINE void walk_flaw(struct walk *walk, enum stackd_end reason)
{
	if (walk->flaw == STACKD_END_COMPLETE)
		walk->flaw = reason;
}

#include "runtime_steps.h"

WALK_INLINE struct capture_part *capture_part_of(struct capture *capture, __u32 module)
{
	for (__u32 i = 0; i < RUNTIMES_PER_PROCESS && i < capture->part_count; i++) {
		if (capture->parts[i].module == module)
			return &capture->parts[i];
	}
	return 0;
}

#define DEFINE_STEP(name)                                                                 \
	WALK_FUNCTION int step_by_##name(WALK_HOLDER *holder, struct capture *capture)    \
	{                                                                                 \
		struct walk *walk = (struct walk *)holder;                                \
                                                                                          \
		return walk && capture &&                                                 \
		       name##_step(walk, capture, capture_part_of(capture, walk->module), \
				   walk->role & 0xffff);                                  \
	}
RUNTIMES(DEFINE_STEP)
#undef DEFINE_STEP

WALK_INLINE bool runtimes_step(struct walk *walk, struct capture *capture __attribute__((unused)))
{
	if ((walk->role & 0xffff) == RUNTIME_ROLE_UNSUPPORTED) {
		walk_flaw(walk, STACKD_END_RUNTIME_UNSUPPORTED);
		return false;
	}
#define CALL_STEP(name)                                \
	if (walk->role >> 16 == RUNTIME_NUMBER_##name) \
		return step_by_##name((WALK_HOLDER *)walk, capture);
	RUNTIMES(CALL_STEP)
#undef CALL_STEP
	return false;
}
