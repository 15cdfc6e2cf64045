/*
 * Unwinds the code that a PHP process generates, none of which has unwind information. For the JIT,
 * see ext/opcache/jit/zend_jit.c in PHP.
 *
 * That of opcache's JIT is jumped to from execute_ex(), and keeps that function's frame. So the
 * walk goes on as if it were there, once it has seen that this leads to a caller. For PCRE's code,
 * see pattern.h.
 *
 * Earlier matches leave their return address behind in the frames further out. A pattern's code
 * hardly ever calls out, so a caller is taken for it only once it has turned out not to be the
 * JIT's.
 */
#pragma once

#include "bpf/runtimes/interpreter/step.h"
#include "bpf/runtimes/php/layout.h"
#include ARCH_FILE(executor.h)
#include ARCH_FILE(pattern.h)

/* The step for generated code. */
WALK_INLINE bool php_unwind_jit(struct walk *walk, struct capture_part *part)
{
	struct php_words *words;
	bool is_foreign;

	words = php_words_of(part);
	is_foreign = part->state & PHP_IS_FOREIGN;
	if (words->matcher && !(part->state & INTERPRETER_PAST_FIRST_CALL) &&
	    is_foreign == !!(walk->flags & FRAME_RETURN) && php_unwind_pcre(walk, part))
		return true;
	if (is_foreign) {
		part->state = (__u32)part->state & ~PHP_IS_FOREIGN;
		return false;
	}
	part->state = (__u32)part->state | PHP_FROM_GENERATED;
	words->generated_pc = walk->pc;
	walk->muted.has_stand_in = true;
	walk->pc = words->text + words->dispatch + (walk->flags & FRAME_RETURN ? 1 : 0);
	return true;
}

WALK_INLINE bool php_returns_to_php(struct walk *walk, const struct php_words *words, __u64 base)
{
	__u64 cfa = base + walk->rule.cfa_offset, caller;

	return cfa % ARCH_CFA_ALIGN == 0 && interpreter_peek_return(walk, cfa, &caller) &&
	       caller - words->text < words->text_size;
}

/* Returns whether the frame is one of execute_ex(). If not, the walk is back where it came from. */
WALK_INLINE bool php_confirm_eval(struct walk *walk, struct capture_part *part)
{
	const struct php_words *words;

	words = php_words_of(part);
	part->state &= ~PHP_FROM_GENERATED;
	if (walk->rule.kind == RULE_FP && php_returns_to_php(walk, words, walk->fp))
		return true;
	for (int n = 0; n < PHP_JIT_DEPTHS && walk->rule.kind == RULE_SP; n++) {
		__u64 depth = php_jit_depth(walk, n);

		if (depth <= PHP_JIT_MAX_DEPTH &&
		    php_returns_to_php(walk, words, walk->sp + depth)) {
			walk->sp += depth;
			return true;
		}
	}
	walk->pc = words->generated_pc;
	part->state |= PHP_IS_FOREIGN;
	return false;
}
