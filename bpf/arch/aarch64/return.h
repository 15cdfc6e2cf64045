/* How an arm64 frame leads to its caller. Only walk.h includes this. */
#pragma once

/* Pointer authentication signs a return address in the bits that no address uses. */
WALK_INLINE __u64 arch_strip_return(const struct walk *walk, __u64 pc)
{
	return pc & ~walk->start.signature_bits;
}

WALK_INLINE bool arch_load_return(struct walk *walk, __u64 cfa, __u64 *pc)
{
	__s64 saved = walk->rule.saved;
	__u64 slot = cfa + (saved & ~A64_SAVED_BITS);

	if (saved & A64_SAVED_FROM_BASE)
		slot -= walk->rule.cfa_offset;
	return (!(saved & A64_SAVED_WITH_FP) || walk_load(walk, slot - sizeof(slot), &walk->fp)) &&
	       walk_load(walk, slot, pc);
}

/*
 * A frame record can lie anywhere in its frame, so a guess does not give the caller's sp. The
 * caller's own rule does, from where it says that its record is. A caller without one gives nothing
 * to go by but a further guess.
 */
WALK_INLINE void arch_mend_guess(struct walk *walk)
{
	__s64 saved = walk->rule.saved;
	__u64 slot = saved & ~A64_SAVED_BITS;

	if (walk->rule.kind != RULE_SP)
		return;
	if (!(saved & A64_SAVED_FROM_BASE))
		slot += walk->rule.cfa_offset;
	if (saved & A64_SAVED_WITH_FP)
		walk->sp = walk->fp + sizeof(slot) - slot;
	else
		walk->rule_bits = 0;
}
