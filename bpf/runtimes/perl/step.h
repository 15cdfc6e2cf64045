/*
 * Chooses the groups that come before a call of the run loop. The loops are started by CALLRUNOPS,
 * in Perl's pp_ctl.c for instance.
 *
 * Loops and groups don't pair up one to one. A sort block stays among the contexts between its
 * runs. An eval in a callback starts a further loop, which outlives it. From 5.40 native code calls
 * even an XSUB through a loop. So each loop is judged by its caller, and takes the groups up to the
 * first one that began in that way. perl_run() takes what is left.
 *
 * A module can bring a loop of its own, which the walk doesn't know. Where there is no perl_run(),
 * as in a thread, its groups are never taken. So the walk counts as missing frames while any are
 * left.
 */
#pragma once

#include "bpf/runtimes/interpreter/step.h"
#include "bpf/runtimes/perl/layout.h"

/*
 * How far above a loop's frame its caller has these: the JMPENV in the small frame of docatch(),
 * and any other local. Sort, regex and MULTICALL loops are further than that from a JMPENV.
 */
#define PERL_CATCH_REACH 128
#define PERL_LOCAL_REACH 2048

/* Bits of the part's `state`, above the shared step's. */
#define PERL_BEGUN 0x10
#define PERL_PAST_CALLER 0x20
#define PERL_PAST_CATCH 0x40 /* the last loop had a JMPENV beside it, and got no group */
#define PERL_UNMATCHED_LOOP \
	0x80		    /* a sub's loop got no group, and the interpreter may be another's */
#define PERL_WANTED_SHIFT 8 /* the enum perl_entry that the current frame has yet to get */
#define PERL_WANTED (PERL_ENTRY_MASK << PERL_WANTED_SHIFT)
#define PERL_HAS_TAKEN 0x800 /* some frame has got a group */

/* Moves on by one JMPENV, if that belongs to a callee. Returns whether it did. */
WALK_INLINE bool perl_pass_jmpenv(struct walk *walk, struct capture_part *part, __u64 frame_end)
{
	__u64 *jump = &part->words[PERL_WORD_JMPENV], passed;

	if (!(part->state & PERL_BEGUN))
		*jump = part->words[PERL_WORD_TOP_JMPENV];
	part->state |= PERL_BEGUN;
	passed = *jump;
	if (passed < walk->start.regs[ARCH_REG_SP] || passed >= frame_end)
		return false;
	if (!walk_read(walk, passed, jump) || *jump <= passed)
		*jump = 0;
	return true;
}

WALK_INLINE bool perl_is_within(const struct capture_part *part, enum perl_caller caller, __u64 pc)
{
	__u64 range = part->words[PERL_WORD_CALLERS + caller];

	return pc - 1 - (range >> PERL_SIZE_BITS) < (range & PERL_SIZE_MASK);
}

/* The loop that docatch() starts gets none: it only goes on with the group of the one before. */
WALK_INLINE enum perl_entry perl_loop_entry(struct walk *walk, const struct capture_part *part,
					    __u64 frame_end)
{
	__u64 caller = 0;

	if (!frame_end || !interpreter_peek_return(walk, frame_end, &caller))
		return PERL_ENTRY_BLOCK;
	if (perl_is_within(part, PERL_CALL_SV, caller) ||
	    perl_is_within(part, PERL_AMAGIC_CALL, caller))
		return PERL_ENTRY_CALL;
	if (perl_is_within(part, PERL_EVAL_SV, caller))
		return PERL_ENTRY_EVAL;
	if (perl_is_within(part, PERL_RUN, caller))
		return PERL_ENTRY_MAIN;
	return part->words[PERL_WORD_JMPENV] - frame_end < PERL_CATCH_REACH ? PERL_ENTRY_NONE
									    : PERL_ENTRY_BLOCK;
}

/* Passes over the innermost group, which has one frame at most. */
WALK_INLINE void perl_drop_group(const struct capture *capture, struct capture_part *part)
{
	const struct walk_frame *next;

	part->next_frame++;
	next = capture_peek(capture, part);
	if (next && frame_detail(next->flags) != INTERPRETER_MARKER)
		part->next_frame++;
}

/*
 * Whether the next JMPENV is just above an address. That shows the interpreter to be the stack's.
 */
WALK_INLINE bool perl_is_jmpenv_near(const struct capture_part *part, __u64 address)
{
	return part->words[PERL_WORD_JMPENV] - address < PERL_LOCAL_REACH;
}

/* For a frame of perl_run(). While a thread is made or freed, the interpreter is that thread's. */
WALK_INLINE void perl_check_main(struct walk *walk, struct capture_part *part, __u64 sp)
{
	part->state &= ~PERL_UNMATCHED_LOOP;
	if (perl_is_jmpenv_near(part, sp))
		return;
	walk_mark_incomplete(walk, UNREADABLE_perl_other_interpreter);
	part->next_frame = part->frame_limit;
}

/* The main program's group is always captured, but counts only under perl_run(). */
WALK_INLINE bool perl_is_callback(const struct walk_frame *marker)
{
	return marker && (marker->ip & PERL_ENTRY_MASK) != PERL_ENTRY_MAIN;
}

/* Returns the enum perl_entry that a loop is to get, given the one that its caller implies. */
WALK_INLINE int perl_match_loop(struct walk *walk, const struct capture *capture,
				struct capture_part *part, __u64 entry)
{
	const struct walk_frame *marker;
	__u64 frame_end, op;
	bool has_ended;

	frame_end = interpreter_frame_end(walk);
	if (entry == PERL_ENTRY_MAIN)
		perl_check_main(walk, part, frame_end);
	marker = capture_peek(capture, part);
	if (perl_is_jmpenv_near(part, frame_end))
		part->state &= ~PERL_UNMATCHED_LOOP;
	if (!marker || entry == PERL_ENTRY_NONE)
		return entry;
	op = marker->ip & ~PERL_ENTRY_MASK;
	/* The loop is still in the temporary op that its caller has on the C stack. */
	if (entry == PERL_ENTRY_CALL && op - frame_end < PERL_LOCAL_REACH)
		return PERL_ENTRY_NONE;
	/* No op is current when a loop has ended: this one if it is the leaf, or else a block's. */
	has_ended =
		!op && part->next_frame == part->first_frame && !(part->state & PERL_PAST_CALLER);
	if (has_ended && walk->context != WALK_CONTEXT_NONE)
		return entry == PERL_ENTRY_CALL || entry == PERL_ENTRY_EVAL ? PERL_ENTRY_NONE
									    : entry;
	if (entry == PERL_ENTRY_CALL && !perl_is_callback(marker) &&
	    !perl_is_jmpenv_near(part, frame_end))
		part->state |= PERL_UNMATCHED_LOOP;
	/* This loop has no group, or else one further in had none and took this one's. */
	if (entry != PERL_ENTRY_MAIN && !perl_is_callback(marker) && (part->state & PERL_HAS_TAKEN))
		walk_mark_incomplete(walk, UNREADABLE_perl_loop);
	if ((marker->ip & PERL_ENTRY_MASK) == PERL_ENTRY_BARE_BLOCK &&
	    (has_ended || entry != PERL_ENTRY_BLOCK))
		perl_drop_group(capture, part);
	return entry;
}

/* Returns whether the current frame gets a further group. If it is the last, none is wanted. */
WALK_INLINE bool perl_enter_group(const struct capture *capture, struct capture_part *part)
{
	const struct walk_frame *marker = capture_peek(capture, part);
	__u64 wanted = (part->state & PERL_WANTED) >> PERL_WANTED_SHIFT;
	__u64 entry = marker ? marker->ip & PERL_ENTRY_MASK : PERL_ENTRY_NONE;

	if (entry == PERL_ENTRY_BARE_BLOCK)
		entry = PERL_ENTRY_BLOCK;
	if (!marker || entry == wanted || entry == PERL_ENTRY_MAIN)
		part->state &= ~PERL_WANTED;
	if (!marker || (entry == PERL_ENTRY_MAIN && wanted != entry))
		return interpreter_is_cut(part, marker);
	part->next_frame++;
	return true;
}

/* For a caller that is the leaf. A callback that has no frame yet has no loop yet either. */
WALK_INLINE void perl_drop_unstarted(const struct capture *capture, struct capture_part *part)
{
	const struct walk_frame *next = part ? capture_peek(capture, part) : 0;

	if (!next || (next->ip & PERL_ENTRY_MASK) != PERL_ENTRY_CALL)
		return;
	part->next_frame++;
	next = capture_peek(capture, part);
	if (next && frame_detail(next->flags) != INTERPRETER_MARKER)
		part->next_frame--;
}

/* Returns the enum perl_entry that a frame is to get. The JMPENVs of its callees are passed. */
WALK_INLINE __u64 perl_match_frame(struct walk *walk, const struct capture *capture,
				   struct capture_part *part, __u32 role)
{
	bool is_past_catch = part->state & PERL_PAST_CATCH;
	__u64 entry;

	part->state &= ~PERL_PAST_CATCH;
	if (role == PERL_ROLE_MAIN) {
		perl_check_main(walk, part, walk->sp);
		return PERL_ENTRY_MAIN;
	}
	/* From 5.42 a defer block's loop looks like docatch()'s, but no other loop follows it. */
	if (role == PERL_ROLE_CLEANUP)
		return is_past_catch ? PERL_ENTRY_BLOCK : PERL_ENTRY_NONE;
	if (role == PERL_ROLE_CALLER) {
		if (!part->state && walk->context == WALK_CONTEXT_START)
			perl_drop_unstarted(capture, part);
		part->state |= PERL_PAST_CALLER;
		return PERL_ENTRY_NONE;
	}
	entry = perl_loop_entry(walk, part, interpreter_frame_end(walk));
	if (entry == PERL_ENTRY_NONE)
		part->state |= PERL_PAST_CATCH;
	return perl_match_loop(walk, capture, part, entry);
}

WALK_INLINE bool perl_add_groups(struct walk *walk, struct capture *capture,
				 struct capture_part *part, __u32 role)
{
	if (!(part->state & (INTERPRETER_IN_GROUP | PERL_WANTED))) {
		__u64 wanted;

		if ((role == PERL_ROLE_LOOP || role == PERL_ROLE_MAIN) &&
		    perl_pass_jmpenv(walk, part,
				     role == PERL_ROLE_LOOP ? interpreter_frame_end(walk)
							    : walk->sp))
			return true;
		wanted = perl_match_frame(walk, capture, part, role);
		if (wanted == PERL_ENTRY_NONE)
			return false;
		part->state |= (wanted & PERL_ENTRY_MASK) << PERL_WANTED_SHIFT;
	}
	if (!(part->state & INTERPRETER_IN_GROUP) && !perl_enter_group(capture, part))
		return false;
	part->state |= INTERPRETER_IN_GROUP | PERL_HAS_TAKEN;
	return interpreter_step(walk, capture, part) || (part->state & PERL_WANTED);
}

/*
 * Sets whether frames are missing, once a native frame has its groups. Perl_leave_scope() is
 * exempt, since it also runs where no Perl code does.
 */
WALK_INLINE void perl_check_missing_frames(struct walk *walk, const struct capture *capture,
					   const struct capture_part *part)
{
	if ((walk->role & 0xffff) == PERL_ROLE_CLEANUP)
		return;
	if (!part)
		walk_mark_incomplete(walk, STACKD_END_RUNTIME_NOT_READY);
	else if (interpreter_check_collected(walk, part))
		walk_set_missing_frames(walk, RUNTIME_NUMBER_perl,
					(part->state & PERL_UNMATCHED_LOOP) ||
						perl_is_callback(capture_peek(capture, part)));
}

WALK_INLINE bool perl_step(struct walk *walk, struct capture *capture, struct capture_part *part,
			   __u32 role)
{
	if (part && perl_add_groups(walk, capture, part, role))
		return true;
	perl_check_missing_frames(walk, capture, part);
	return false;
}
