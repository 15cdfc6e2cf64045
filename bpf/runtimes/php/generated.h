/*
 * Unwinds the code that a PHP process generates, none of which has unwind information.
 *
 * That of opcache's JIT is jumped to from execute_ex(), and keeps that function's frame. So the
 * walk goes on as if it were there, once it has seen that this leads to a caller. That of PCRE has
 * a frame of unknown size, which is searched for the address that leads back to the library.
 *
 * Earlier matches leave that address behind in the frames further out. A pattern's code hardly ever
 * calls out, so a caller is searched only once it has turned out not to be the JIT's.
 */
#pragma once

#include "bpf/runtimes/interpreter/step.h"
#include "layout.h"

#include ARCH_FILE(executor.h)

/* Bits of the part's `state`, which last only while the walk is at one frame. */
#define PHP_FROM_GENERATED 0x100
#define PHP_IS_FOREIGN 0x200
#define PHP_SEARCHED_SHIFT 32 /* from here on, the count of words */

/* From a pattern's frame to the next call of execute_ex(): the walk has a flaw of ours. */
#define PHP_IN_DOUBT 0x400

#define PHP_MATCHER_SIZE 1024
#define PHP_SEARCH_WORDS 512
#define PHP_WORDS_A_STEP 16

/* What the search finds may be stale. Only reaching execute_ex() from there shows that it is not.
 */
WALK_INLINE void php_begin_doubt(struct walk *walk, struct capture_part *part)
{
	if (walk->flaw != STACKD_END_COMPLETE)
		return;
	walk->flaw = STACKD_END_NO_UNWIND_INFO;
	part->state |= PHP_IN_DOUBT;
}

WALK_INLINE void php_end_doubt(struct walk *walk, struct capture_part *part)
{
	if (part->state & PHP_IN_DOUBT)
		walk->flaw = STACKD_END_COMPLETE;
	part->state &= ~PHP_IN_DOUBT;
}

/* Returns whether it has left the frame, or has to be called again. */
WALK_INLINE bool php_leave_pattern(struct walk *walk, struct capture_part *part)
{
	__u64 searched = part->state >> PHP_SEARCHED_SHIFT, word;

	if (searched >= PHP_SEARCH_WORDS)
		return false;
	for (int i = 0; i < PHP_WORDS_A_STEP; i++) {
		__u64 slot = walk->sp + (searched + i) * sizeof(word);

		if (!walk_read(walk, slot, &word))
			return false;
		if (word - php_words_of(part)->matcher - 1 < PHP_MATCHER_SIZE) {
			part->state = (__u32)part->state & ~PHP_IS_FOREIGN;
			php_begin_doubt(walk, part);
			walk_push(walk, walk->pc, walk->module, walk->flags);
			walk_advance(walk, word, slot - ARCH_RA_OFFSET,
				     FRAME_RETURN | FRAME_GUESSED);
			return true;
		}
	}
	part->state += (__u64)PHP_WORDS_A_STEP << PHP_SEARCHED_SHIFT;
	return true;
}

/* The step for generated code. */
WALK_FUNCTION int php_leave_generated(WALK_HOLDER *holder, struct capture_part *part)
{
	struct walk *walk = (struct walk *)holder;
	struct php_words *words;
	bool is_foreign;

	if (!walk || !part)
		return false;
	words = php_words_of(part);
	is_foreign = part->state & PHP_IS_FOREIGN;
	if (words->matcher && !(part->state & INTERPRETER_PAST_FIRST_CALL) &&
	    is_foreign == !!(walk->flags & FRAME_RETURN) && php_leave_pattern(walk, part))
		return true;
	if (is_foreign) {
		part->state = (__u32)part->state & ~PHP_IS_FOREIGN;
		return false;
	}
	part->state = (__u32)part->state | PHP_FROM_GENERATED;
	words->generated_pc = walk->pc;
	walk->pc = words->text + words->dispatch + (walk->flags & FRAME_RETURN ? 1 : 0);
	return true;
}

WALK_INLINE bool php_returns_to_php(struct walk *walk, const struct php_words *words, __u64 base)
{
	__u64 cfa = base + walk->rule.cfa_offset, caller;

	return cfa % ARCH_CFA_ALIGN == 0 && walk_read(walk, cfa + ARCH_RA_OFFSET, &caller) &&
	       caller - words->text < words->text_size;
}

/* Returns whether the frame is one of execute_ex(). If not, the walk is back where it came from. */
WALK_FUNCTION int php_confirm_eval(WALK_HOLDER *holder, struct capture_part *part)
{
	struct walk *walk = (struct walk *)holder;
	const struct php_words *words;

	if (!walk || !part)
		return false;
	words = php_words_of(part);
	part->state &= ~PHP_FROM_GENERATED;
	if (walk->rule.kind == RULE_FP && php_returns_to_php(walk, words, walk->fp))
		return true;
	for (int n = 0; n < PHP_JIT_DEPTHS && walk->rule.kind == RULE_SP; n++) {
		if (php_returns_to_php(walk, words, walk->sp + php_jit_depth(n))) {
			walk->sp += php_jit_depth(n);
			return true;
		}
	}
	walk->pc = words->generated_pc;
	part->state |= PHP_IS_FOREIGN;
	return false;
}
