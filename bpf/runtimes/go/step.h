/*
 * Follows Go's switches between stacks (see layout.h). Most steps only move sp to where the frame
 * really is, and leave the rest to the frame's ordinary rule. The switches are in
 * src/runtime/asm_amd64.s and asm_arm64.s in Go.
 */
#pragma once

#include "bpf/runtimes/go/layout.h"
#include ARCH_FILE(switches.h)

/*
 * The part's `state` is this bit, and where the frame of the next callback is on g0, or 0 for the
 * thread's `system_sp`.
 */
#define GO_STATE_SCHEDULED 1ULL

/* More than asmcgocall takes of g0's stack. */
#define GO_CALL_C_FRAME 96

WALK_INLINE bool go_stop(struct walk *walk, __u32 end)
{
	walk_push(walk, walk->pc, walk->module, walk->flags);
	if (walk->end == WALK_RUNNING)
		walk->end = end;
	return true;
}

WALK_INLINE bool go_resume_at(struct walk *walk, const struct go_thread *thread, __u64 sp)
{
	if (!go_on_goroutine(thread, sp))
		return go_stop(walk, UNREADABLE_go_stack_switch);
	walk->sp = sp;
	return false;
}

/*
 * Once the goroutine is parked, the scheduler runs for no goroutine, and this is the outermost
 * frame.
 */
WALK_INLINE bool go_step_leave(struct walk *walk, const struct go_thread *thread, __u64 state)
{
	if ((state & GO_STATE_SCHEDULED) || !thread->stack_high)
		return go_stop(walk, STACKD_END_COMPLETE);
	if (!go_on_goroutine(thread, thread->saved_sp))
		return go_stop(walk, UNREADABLE_go_saved_sp);
	walk_push(walk, walk->pc, walk->module, walk->flags);
	if (walk->end != WALK_RUNNING)
		return true;
	walk_advance(walk, thread->saved_pc, thread->saved_sp, FRAME_RETURN);
	if (thread->saved_link)
		walk_set_link(walk, thread->saved_link);
	return true;
}

/* A callback may have moved the goroutine's stack, so the frame is known only by its depth. */
WALK_INLINE bool go_step_call_c(struct walk *walk, const struct go_thread *thread)
{
	__u64 slot = walk->sp + thread->call_c_slot, g, depth;

	/* In the function itself the slots may not be filled yet. */
	if (!(walk->flags & FRAME_RETURN))
		return go_resume_at(
			walk, thread,
			thread->system_sp - walk->sp < GO_CALL_C_FRAME ? thread->saved_sp : 0);
	if (!walk_read(walk, slot + GO_ARCH_DEPTH_SLOT, &depth) || !walk_read(walk, slot, &g))
		return go_stop(walk, STACKD_END_STACK_UNREADABLE);
	if (g)
		return go_resume_at(walk, thread, thread->stack_high - depth);
	walk->sp = depth; /* there was no switch, and this is the old sp */
	return false;
}

/* Each callback's frame on g0 points to that of the next one out. */
WALK_INLINE bool go_step_callback(struct walk *walk, const struct go_thread *thread,
				  struct capture_part *part)
{
	__u64 frame = part->state & ~GO_STATE_SCHEDULED ?: thread->system_sp, next;

	if (walk->sp != frame && !go_on_goroutine(thread, walk->sp))
		return false;
	if (!walk_read(walk, frame + GO_ARCH_CALLBACK_LINK, &next))
		return go_stop(walk, STACKD_END_STACK_UNREADABLE);
	part->state = next & ~GO_STATE_SCHEDULED;
	walk->sp = frame;
	return false;
}

/* The steps that need nothing from the heap. */
WALK_INLINE bool go_step_in_place(struct walk *walk, __u32 role)
{
	walk_push(walk, walk->pc, walk->module, walk->flags);
	if (walk->end != WALK_RUNNING)
		return true;
	if (role == GO_ROLE_INJECTED)
		go_arch_injected(walk);
	else
		go_arch_leaving(walk);
	return true;
}

/* A process that has several runtimes shares that of its executable, which comes first. */
WALK_INLINE struct capture_part *go_shared_part(struct capture *capture)
{
	for (__u32 i = 0; i < RUNTIMES_PER_PROCESS && i < capture->part_count; i++) {
		if (capture->parts[i].runtime == RUNTIME_NUMBER_go)
			return &capture->parts[i];
	}
	return 0;
}

WALK_INLINE bool go_step(struct walk *walk, struct capture *capture, struct capture_part *part,
			 __u32 role)
{
	const struct go_thread *thread;

	if (role == GO_ROLE_UNKNOWN_SWITCH)
		return go_stop(walk, STACKD_END_RUNTIME_UNSUPPORTED);
	if (role & GO_ROLE_IN_GUEST)
		part = go_shared_part(capture);
	role &= ~GO_ROLE_IN_GUEST;
	if (role == GO_ROLE_INJECTED || role == GO_ROLE_LEAVING)
		return go_step_in_place(walk, role);
	if (role == GO_ROLE_SCHEDULE) {
		if (part)
			part->state |= GO_STATE_SCHEDULED;
		return false;
	}
	if (!part)
		return go_stop(walk, STACKD_END_RUNTIME_NOT_READY);
	thread = (const struct go_thread *)part->words;
	if (role == GO_ROLE_CALLBACK)
		return go_step_callback(walk, thread, part);
	if (go_on_goroutine(thread, walk->sp) &&
	    (role != GO_ROLE_LEAVE || GO_ARCH_LEAVE_KEEPS_RETURN))
		return false; /* before the switch, or after the way back */
	if (role == GO_ROLE_LEAVE)
		return go_step_leave(walk, thread, part->state);
	if (role == GO_ROLE_CALL_C)
		return go_step_call_c(walk, thread);
	/* systemstack makes no call of its own unless it switches. */
	if (walk->sp != thread->system_sp && !(walk->flags & FRAME_RETURN))
		return false;
	return go_resume_at(walk, thread, thread->saved_sp);
}
