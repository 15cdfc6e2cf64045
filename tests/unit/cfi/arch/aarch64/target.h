/* See x86_64/target.h. */
#pragma once

#define LIBRARIES "/usr/lib/aarch64-linux-gnu/"
#define LOADER LIBRARIES "ld-linux-aarch64.so.1"

#define OWN_FILE_TESTS FILE_TEST(built_file, SUBJECT "signed")

static inline uint64_t saved_return(struct unwind_rule rule, uint64_t cfa, uint64_t *fp)
{
	uint64_t base = rule.saved & A64_SAVED_FROM_BASE ? cfa - rule.cfa_offset : cfa;
	uint64_t slot = base + (rule.saved & ~A64_SAVED_BITS);

	if (rule.saved & A64_SAVED_WITH_FP)
		*fp = word_at(slot - (rule.saved & A64_SAVED_FP_APART ? 16 : 8));
	return word_at(slot);
}
