/* What the tests that serve every target need to know of this one. */
#pragma once

#define LIBRARIES "/usr/lib/x86_64-linux-gnu/"
#define LOADER LIBRARIES "ld-linux-x86-64.so.2"

#define OWN_FILE_TESTS                                                 \
	cmocka_unit_test(node), FILE_TEST(built_file, SUBJECT "musl"), \
		FILE_TEST(built_file, SUBJECT "debug_gnu")

/* Where a rule other than RULE_RA_REG finds the return address. Updates the frame pointer. */
static inline uint64_t saved_return(struct unwind_rule rule, uint64_t cfa, uint64_t *fp)
{
	if (rule.fp_offset != RULE_FP_UNCHANGED)
		*fp = word_at(rule.fp_offset == RULE_FP_AT_FP ? *fp : cfa + rule.fp_offset);
	return word_at(cfa - 8);
}
