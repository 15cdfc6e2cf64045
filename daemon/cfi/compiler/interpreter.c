/*
 * The call frame instructions of DWARF 5, section 6.4.2, and GNU's additions. Where assembly
 * breaks DWARF's rules this does what libgcc does, since that is what the assembly was tried with.
 */
#include "daemon/cfi/compiler/interpreter.h"

#include <dwarf.h>
#include <sys/param.h>

#define MAX_REMEMBERED 4096
#define PRIMARY_MASK 0xc0 /* three opcodes have their operand in the other six bits */

/* The return address goes to the pc's column if it has a number beyond those that we track. */
static uint8_t column_of(const struct interpreter *in, uint64_t reg)
{
	if (reg < ARCH_REG_COUNT)
		return (uint8_t)reg;
	return reg == in->fde.cie->return_column ? ARCH_REG_PC : ARCH_REG_COUNT;
}

static void set_rule(struct interpreter *in, uint64_t reg, struct cfi_rule rule)
{
	uint8_t column = column_of(in, reg);

	if (column < ARCH_REG_COUNT)
		in->row.regs[column] = rule;
}

static void restore_rule(struct interpreter *in, uint64_t reg)
{
	uint8_t column = column_of(in, reg);

	if (column < ARCH_REG_COUNT)
		in->row.regs[column] = in->initial.regs[column];
}

static int64_t read_factored(struct interpreter *in, bool is_signed)
{
	return (int64_t)(cursor_leb(&in->code, is_signed) * in->fde.cie->data_align);
}

static uint8_t read_register(struct interpreter *in)
{
	uint64_t reg = cursor_uleb(&in->code);

	return (uint8_t)MIN(reg, ARCH_REG_COUNT);
}

static void read_expression(struct interpreter *in, enum cfi_how how, struct cfi_rule *rule)
{
	struct bytes expression = cursor_block(&in->code);

	rule->how = how;
	rule->expression = expression.data;
	rule->expression_size = (uint32_t)expression.size;
}

/* Runs an instruction whose first operand is the register that it gives a rule. */
static void run_register_rule(struct interpreter *in, uint8_t op)
{
	uint64_t reg = cursor_uleb(&in->code);
	struct cfi_rule rule = {0};

	switch (op) {
	case DW_CFA_same_value:
		break;
	case DW_CFA_undefined:
		rule.how = CFI_UNDEFINED;
		break;
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		rule.how = CFI_AT_OFFSET;
		rule.offset = read_factored(in, op == DW_CFA_offset_extended_sf);
		break;
	case DW_CFA_GNU_negative_offset_extended:
		rule.how = CFI_AT_OFFSET;
		rule.offset = (int64_t)(0 - (uint64_t)read_factored(in, false));
		break;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		rule.how = CFI_IS_OFFSET;
		rule.offset = read_factored(in, op == DW_CFA_val_offset_sf);
		break;
	case DW_CFA_register:
		rule.how = CFI_IS_REGISTER;
		rule.reg = read_register(in);
		break;
	case DW_CFA_expression:
		read_expression(in, CFI_AT_EXPRESSION, &rule);
		break;
	case DW_CFA_val_expression:
		read_expression(in, CFI_IS_EXPRESSION, &rule);
		break;
	default:
		cursor_fail(&in->code);
	}
	set_rule(in, reg, rule);
}

static void remember_state(struct interpreter *in)
{
	if (in->depth < MAX_REMEMBERED)
		in->error = array_reserve(&in->remembered, &in->capacity, in->depth + 1,
					  sizeof(in->row));
	if (in->depth == MAX_REMEMBERED || in->error)
		cursor_fail(&in->code);
	else
		in->remembered[in->depth++] = in->row;
}

static void restore_state(struct interpreter *in)
{
	if (in->depth)
		in->row = in->remembered[--in->depth];
	else
		cursor_fail(&in->code);
}

/* Runs an instruction that leaves the location as it is. */
static void run_rule(struct interpreter *in, uint8_t op)
{
	struct cfi_rule *cfa = &in->row.cfa;

	switch (op) {
	case DW_CFA_nop:
		break;
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_register:
		/* The offset outlives an expression: OpenSSL comes back from one by register. */
		cfa->how = CFI_IS_REGISTER;
		cfa->reg = read_register(in);
		if (op == DW_CFA_def_cfa)
			cfa->offset = (int64_t)cursor_uleb(&in->code);
		else if (op == DW_CFA_def_cfa_sf)
			cfa->offset = read_factored(in, true);
		break;
	case DW_CFA_def_cfa_offset:
		cfa->offset = (int64_t)cursor_uleb(&in->code);
		break;
	case DW_CFA_def_cfa_offset_sf:
		cfa->offset = read_factored(in, true);
		break;
	case DW_CFA_def_cfa_expression:
		read_expression(in, CFI_IS_EXPRESSION, cfa);
		break;
	case DW_CFA_restore_extended:
		restore_rule(in, cursor_uleb(&in->code));
		break;
	case DW_CFA_remember_state:
		remember_state(in);
		break;
	case DW_CFA_restore_state:
		restore_state(in);
		break;
	case DW_CFA_GNU_args_size:
		cursor_uleb(&in->code);
		break;
	default:
		run_register_rule(in, op);
	}
}

/* Runs one instruction, and returns by how much it moves the location. */
static uint64_t run_instruction(struct interpreter *in)
{
	uint8_t op = cursor_u8(&in->code), operand = op & ~PRIMARY_MASK;
	uint64_t align = in->fde.cie->code_align, target;

	switch (op & PRIMARY_MASK ? op & PRIMARY_MASK : op) {
	case DW_CFA_advance_loc:
		return operand * align;
	case DW_CFA_advance_loc1:
		return cursor_unsigned(&in->code, 1) * align;
	case DW_CFA_advance_loc2:
		return cursor_unsigned(&in->code, 2) * align;
	case DW_CFA_advance_loc4:
		return cursor_unsigned(&in->code, 4) * align;
	case DW_CFA_MIPS_advance_loc8:
		return cursor_unsigned(&in->code, 8) * align;
	case DW_CFA_set_loc:
		target = read_code_address(&in->code, in->section, in->fde.cie);
		if (target < in->end)
			cursor_fail(&in->code);
		return target - in->end;
	case DW_CFA_offset:
		set_rule(in, operand,
			 (struct cfi_rule){.how = CFI_AT_OFFSET,
					   .offset = read_factored(in, false)});
		return 0;
	case DW_CFA_restore:
		restore_rule(in, operand);
		return 0;
	default:
		run_rule(in, op);
		return 0;
	}
}

void interpreter_start(struct interpreter *in, struct frame_section *section, const struct fde *fde)
{
	in->section = section;
	in->fde = *fde;
	in->end = fde->start;
	in->depth = 0;
	in->row = (struct cfi_row){.signal_frame = fde->cie->signal_frame};
	in->initial = in->row;

	section->work += fde->cie->instructions.size;
	in->code = cursor_over(fde->cie->instructions);
	while (in->code.left)
		if (run_instruction(in))
			cursor_fail(&in->code);
	if (in->code.failed)
		return;
	in->initial = in->row;
	in->code = cursor_over(fde->instructions);
}

/* The row with the return address in the pc's column, wherever the CIE has it. */
static const struct cfi_row *current_row(struct interpreter *in)
{
	uint8_t column = column_of(in, in->fde.cie->return_column);
	struct cfi_rule *pc = &in->adjusted.regs[ARCH_REG_PC];

	if (column == ARCH_REG_PC)
		return &in->row;
	in->adjusted = in->row;
	*pc = in->row.regs[column];
	if (pc->how == CFI_SAME)
		*pc = (struct cfi_rule){.how = CFI_IS_REGISTER, .reg = column};
	return &in->adjusted;
}

int interpreter_next(struct interpreter *in)
{
	uint64_t left = in->fde.end - in->end, advance = 0;

	if (!left)
		return 0;
	while (in->code.left && !advance)
		advance = run_instruction(in);
	if (in->code.failed)
		return in->error;
	in->start = in->end;
	in->end += advance && advance < left ? advance : left;
	in->result = current_row(in);
	return 1;
}

void interpreter_release(struct interpreter *in)
{
	free(in->remembered);
}
