/* Which compact rule each form of CFI gets. */
#include "tests/unit/cfi/arch/x86_64/assembler.h"

#define BREG(reg) (DW_OP_breg0 + (reg))
#define CFA_EXPRESSION(...) DW_CFA_def_cfa_expression, sizeof((uint8_t[]){__VA_ARGS__}), __VA_ARGS__
#define FP_AT_FP DW_CFA_expression, X86_BP, 2, BREG(X86_BP), 0

static void check_with(struct test_cie cie, struct bytes instructions, struct unwind_rule rule)
{
	CLEANUP(tables_release) struct tables tables = compile_fde(cie, instructions);

	assert_rule(tables, TEXT + 255, rule);
	assert_int_equal(tables.stats.deferred_rows, rule.kind == RULE_DEFER);
}

#define check(instructions, rule) check_with((struct test_cie){0}, instructions, rule)

static void plain_frames(UNUSED_STATE)
{
	check(BYTES(DW_CFA_def_cfa, X86_BP, 16, DW_CFA_offset + X86_BP, 2),
	      RULE(FP, .cfa_offset = 16, .fp_offset = -16));
	check(BYTES(DW_CFA_def_cfa_offset, 0xff, 0xff, 0xff, 0xff, 0x07),
	      RULE(SP, .cfa_offset = INT32_MAX));
	check(BYTES(DW_CFA_def_cfa_register, X86_R10), RULE(REG, .cfa_offset = 8, .arg = X86_R10));
	check(BYTES(DW_CFA_def_cfa_offset, 0, DW_CFA_register, X86_IP, X86_DI),
	      RULE(RA_REG, .arg = X86_DI));
	check(BYTES(DW_CFA_undefined, X86_IP), RULE(END));
	check(BYTES(DW_CFA_val_offset, X86_SP, 0), RULE(SP, .cfa_offset = 8));
	check(BYTES(DW_CFA_GNU_negative_offset_extended, X86_BP, 2),
	      RULE(SP, .cfa_offset = 8, .fp_offset = 16));
	check(BYTES(DW_CFA_offset_extended, 60, 2, DW_CFA_restore + 60), RULE(SP, .cfa_offset = 8));
}

static void expressions(UNUSED_STATE)
{
	check(BYTES(CFA_EXPRESSION(BREG(X86_SP), 8, BREG(X86_IP), 0, DW_OP_lit15, DW_OP_and,
				   DW_OP_lit11, DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus)),
	      RULE(PLT, .cfa_offset = 8, .arg = 11));
	check(BYTES(CFA_EXPRESSION(BREG(X86_BP), 0x78, DW_OP_deref), FP_AT_FP),
	      RULE(FP_DEREF, .cfa_offset = -8, .fp_offset = RULE_FP_AT_FP));
	check(BYTES(CFA_EXPRESSION(BREG(X86_SP), 40, DW_OP_deref, DW_OP_plus_uconst, 8)),
	      RULE(SP_DEREF, .cfa_offset = 40, .arg = 8));
	check(BYTES(CFA_EXPRESSION(BREG(X86_SP), 40)), RULE(SP, .cfa_offset = 40));
	check(BYTES(CFA_EXPRESSION(DW_OP_lit0), DW_CFA_def_cfa_register, X86_SP),
	      RULE(SP, .cfa_offset = 8));
}

static void what_is_not_exact_is_deferred(UNUSED_STATE)
{
	const struct bytes forms[] = {
		BYTES(DW_CFA_def_cfa_offset, 0x80, 0x80, 0x80, 0x80, 0x08),
		BYTES(DW_CFA_def_cfa_register, 40),
		BYTES(DW_CFA_offset + X86_IP, 2),
		BYTES(DW_CFA_same_value, X86_IP),
		BYTES(DW_CFA_def_cfa_register, X86_BP, DW_CFA_register, X86_IP, X86_DI),
		BYTES(DW_CFA_register, X86_SP, X86_R8),
		BYTES(DW_CFA_register, X86_BP, X86_R9),
		BYTES(DW_CFA_undefined, X86_BP),
		BYTES(DW_CFA_val_offset, X86_BP, 2),
		BYTES(DW_CFA_offset + X86_BP, 0),
		BYTES(DW_CFA_offset + X86_BP, 0x81, 0x20),
		BYTES(DW_CFA_expression, X86_BP, 2, BREG(X86_BP), 8),
		BYTES(CFA_EXPRESSION(BREG(X86_BX), 0, DW_OP_deref)),
		BYTES(CFA_EXPRESSION(BREG(X86_SP), 0, DW_OP_deref, DW_OP_deref)),
		BYTES(CFA_EXPRESSION(BREG(X86_SP), 0, DW_OP_deref, DW_OP_plus_uconst, 0x80, 2)),
		BYTES(DW_CFA_def_cfa_expression, 0),
	};

	for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
		check(forms[i], RULE(DEFER));
}

static void other_return_columns(UNUSED_STATE)
{
	const struct bytes cfa_only = BYTES(DW_CFA_def_cfa, X86_SP, 8);

	check_with((struct test_cie){.return_column = X86_CX, .instructions = cfa_only},
		   BYTES(DW_CFA_nop), RULE(RA_REG, .cfa_offset = 8, .arg = X86_CX));
	check_with((struct test_cie){.return_column = 50, .instructions = cfa_only},
		   BYTES(DW_CFA_offset + 50, 1), RULE(SP, .cfa_offset = 8));
}

static void check_signal_frame(const char *augmentation, int64_t rbx_shift, struct unwind_rule rule)
{
	/* The order of struct sigcontext, which starts 40 bytes into struct ucontext. */
	static const uint8_t order[] = {X86_R8,	 X86_R9,  X86_R10, X86_R11, X86_R12, X86_R13,
					X86_R14, X86_R15, X86_DI,  X86_SI,  X86_BP,  X86_BX,
					X86_DX,	 X86_AX,  X86_CX,  X86_SP,  X86_IP};
	CLEANUP(buffer_release) struct buffer code = {0};

	put_bytes(&code, BYTES(CFA_EXPRESSION(BREG(X86_SP), 0xa0, 1, DW_OP_deref)));
	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		int64_t offset = 40 + 8 * (int64_t)i + (order[i] == X86_BX ? rbx_shift : 0);

		put_bytes(&code, BYTES(DW_CFA_expression, order[i], 3, BREG(X86_SP), offset | 0x80,
				       offset >> 7));
	}
	check_with((struct test_cie){.augmentation = augmentation},
		   (struct bytes){code.data, code.size}, rule);
}

static void signal_frames(UNUSED_STATE)
{
	check_signal_frame("zRS", 0, RULE(SIGNAL));
	check_signal_frame("zRS", 8, RULE(DEFER));
	check_signal_frame("zR", 0, RULE(DEFER));
	check_with((struct test_cie){.augmentation = "zRS"}, BYTES(DW_CFA_nop), RULE(DEFER));
}

static void locations(UNUSED_STATE)
{
	CLEANUP(tables_release)
	struct tables tables = compile_fde(
		(struct test_cie){.is_debug = true, .code_align = 4},
		BYTES(DW_CFA_MIPS_advance_loc8, 2, 0, 0, 0, 0, 0, 0, 0, DW_CFA_def_cfa_offset, 16,
		      DW_CFA_set_loc, 0x40, 0x10, 0, 0, 0, 0, 0, 0, DW_CFA_def_cfa_offset, 24,
		      DW_CFA_advance_loc, DW_CFA_def_cfa_offset, 32, DW_CFA_advance_loc2, 0, 1,
		      DW_CFA_def_cfa_offset, 40));

	assert_rule(tables, TEXT + 7, RULE(SP, .cfa_offset = 8));
	assert_rule(tables, TEXT + 8, RULE(SP, .cfa_offset = 16));
	assert_rule(tables, TEXT + 0x3f, RULE(SP, .cfa_offset = 16));
	assert_rule(tables, TEXT + 0x40, RULE(SP, .cfa_offset = 32));
	assert_rule(tables, TEXT + 255, RULE(SP, .cfa_offset = 32));
	assert_rule(tables, TEXT + 256, RULE(NONE));
}

/* With a callee-saved register for the CFA, gcc pops that one after it has restored sp. */
static void end_of_a_realigned_frame(UNUSED_STATE)
{
	struct test_elf elf = {.text = BYTES(0x5d, 0x49, 0x8d, 0x65, 0xf0, 0x41, 0x5d, 0xc3)};
	struct test_cie cie = add_cie(&elf, (struct test_cie){0});
	CLEANUP(tables_release) struct tables tables = {0};

	add_fde(&elf, &cie, TEXT, 8,
		BYTES(FP_AT_FP, DW_CFA_def_cfa, X86_R13, 0, DW_CFA_advance_loc + 5, DW_CFA_def_cfa,
		      X86_SP, 16, DW_CFA_advance_loc + 2, DW_CFA_def_cfa_offset, 8));
	tables = test_elf_compile(&elf);
	assert_rule(tables, TEXT, RULE(REG, .arg = X86_R13, .fp_offset = RULE_FP_AT_FP));
	assert_rule(tables, TEXT + 1, RULE(REG, .arg = X86_R13));
	assert_rule(tables, TEXT + 5, RULE(SP, .cfa_offset = 16));
	assert_rule(tables, TEXT + 7, RULE(SP, .cfa_offset = 8));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(plain_frames),
		cmocka_unit_test(expressions),
		cmocka_unit_test(what_is_not_exact_is_deferred),
		cmocka_unit_test(other_return_columns),
		cmocka_unit_test(signal_frames),
		cmocka_unit_test(locations),
		cmocka_unit_test(end_of_a_realigned_frame),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
