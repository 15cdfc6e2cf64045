/* Turns a finished call's frames into the words of stackd_get_stack(). */
#pragma once

#include "bpf/tracer/maps.h"

#define WORDS_PER_ROUND 16

_Static_assert(WALK_MAX_FRAMES % WORDS_PER_ROUND == 0, "a round never passes the array's end");
_Static_assert(WALK_MAX_FRAMES <= STACKD_WORD_WHOLE, "every frame has an index");

/* An address names no frame of a runtime, since a JIT puts other code there. */
#define FRAME_NEEDS_NAME (((1 << FRAME_DETAIL_SHIFT) - 1) & -(1 << FRAME_RUNTIME_SHIFT))

/*
 * The words take the place of the frames, which are twice their size and have been reported. What
 * lies past the last frame is converted too, and never read. A branch for each frame would cost the
 * verifier of Linux 6.1 ten times as much.
 */
static __always_inline void make_words(struct scratch *work, __u64 first)
{
	__u64 is_native = work->walk.limits.mode / WALK_NATIVE & 1;
	__u64 tagged = STACKD_WORD(work->header.id, first),
	      step = STACKD_WORD(0, 1) - STACKD_WORD(0, 0);
	const struct walk_frame *frames = &work->walk.frames[first];
	__u64 *words = &work->walk.words[first], tagged_flags;

	make_opaque(is_native);
	make_opaque(step);
	tagged_flags = FRAME_GAP | ((is_native - 1) & FRAME_NEEDS_NAME);
#pragma clang loop unroll(full)
	for (int i = 0; i < WORDS_PER_ROUND; i++) {
		__s64 negated = -(__s64)(frames[i].flags & tagged_flags);

		make_opaque(negated);
		words[i] = frames[i].ip ^ ((frames[i].ip ^ tagged) & negated >> 63);
		tagged += step;
		make_opaque(tagged);
	}
}

/* A wild jump can leave a pc that is 0 or looks tagged. Like a gap, it has no address to give. */
static __always_inline void hide_wild_pc(struct walk *walk)
{
	struct walk_frame *frame = &ELEMENT(walk->frames, walk->unfound_frame);

	if (!frame->ip || STACKD_WORD_IS_TAGGED(frame->ip))
		frame->flags |= FRAME_GAP;
}

LOOP_CALLBACK_ON(make_further_words, struct scratch *work)
{
	make_words(work,
		   (at_most(index, WALK_MAX_FRAMES / WORDS_PER_ROUND - 2) + 1) * WORDS_PER_ROUND);
	return false;
}

/* Leaves the words where the caller can copy them, for as long as it holds the slot. */
GLOBAL_SUBPROG int give_words(struct scratch *work, struct stackd_slot *slot, int id)
{
	__u32 count;

	if (!work || !slot)
		return 0;
	count = work->walk.frame_count;
	work->header.id = id;
	slot->words = (__u64)work->walk.words;
	if (work->walk.end > WALK_RUNNING) {
		work->walk.words[0] = STACKD_WORD(id, STACKD_WORD_WHOLE);
		slot->words_size = sizeof(__u64);
		return 0;
	}
	slot->words_size = count * sizeof(__u64);
	hide_wild_pc(&work->walk);
	make_words(work, 0);
	if (count > WORDS_PER_ROUND)
		bpf_loop((count - 1) / WORDS_PER_ROUND, make_further_words, &work, 0);
	return 0;
}
