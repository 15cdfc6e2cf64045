/* How an x86-64 frame leads to its caller. Only walk.h includes this. */
#pragma once

WALK_INLINE __u64 arch_strip_return(const struct walk *walk __attribute__((unused)), __u64 pc)
{
	return pc;
}

/* Reads upwards, the saved fp first, so that one copy of the stack serves both. */
WALK_INLINE bool arch_load_return(struct walk *walk, __u64 cfa, __u64 *pc)
{
	return walk_restore_fp(walk, cfa) && walk_load(walk, cfa + ARCH_RA_OFFSET, pc);
}

/* A frame record is at the top of its frame, so a guess has given the right sp. */
WALK_INLINE void arch_mend_guess(struct walk *walk __attribute__((unused)))
{
}
