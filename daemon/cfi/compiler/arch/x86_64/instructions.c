/* The instructions that the compiler knows. */
#include "daemon/cfi/compiler/arch/x86_64/instructions.h"

#include "daemon/cfi/compiler/arch.h"

#define REX 0x0f40
#define ANY_REGS 0x3fc0	   /* ModRM: two registers */
#define ANY_REG_RIP 0x3805 /* ModRM: a register and a pc-relative address */

/* The first match counts. */
static const struct {
	enum effect effect;
	struct pattern pattern;
} instructions[] = {
	{EFFECT_NONE, PATTERN(ENDBR64)},
	{EFFECT_NONE, PATTERN(0x48, 0x8b, 0x05, ANY32)},      /* mov x(%rip), %rax */
	{EFFECT_NONE, PATTERN(0x48, 0x8b, 0x3d, ANY32)},      /* mov x(%rip), %rdi */
	{EFFECT_NONE, PATTERN(0x48, 0x8d, 0x05, ANY32)},      /* lea x(%rip), %rax */
	{EFFECT_NONE, PATTERN(0x48, 0x8d, 0x0835, ANY32)},    /* lea x(%rip), %rsi or %rdi */
	{EFFECT_NONE, PATTERN(0x48, 0xc7, 0xc0, ANY32)},      /* mov $x, %rax */
	{EFFECT_NONE, PATTERN(0xb8, ANY32)},		      /* mov $x, %eax */
	{EFFECT_NONE, PATTERN(0x01be, ANY32)},		      /* mov $x, %esi or %edi */
	{EFFECT_NONE, PATTERN(0x48, 0x89, 0xf0)},	      /* mov %rsi, %rax */
	{EFFECT_NONE, PATTERN(0xc6, 0x05, ANY32, ANY)},	      /* movb $x, y(%rip) */
	{EFFECT_NONE, PATTERN(0x48, 0x39, ANY_REGS)},	      /* cmp */
	{EFFECT_NONE, PATTERN(0x48, 0x3d, ANY32)},	      /* cmp $x, %rax */
	{EFFECT_NONE, PATTERN(0x80, 0x3d, ANY32, ANY)},	      /* cmpb $x, y(%rip) */
	{EFFECT_NONE, PATTERN(0x48, 0x83, 0x3d, ANY32, ANY)}, /* cmpq $x, y(%rip) */
	{EFFECT_NONE, PATTERN(0x48, 0x85, ANY_REGS)},	      /* test */
	{EFFECT_NONE, PATTERN(0x48, 0x01, 0xc6)},	      /* add %rax, %rsi */
	{EFFECT_NONE, PATTERN(0x48, 0x29, 0xfe)},	      /* sub %rdi, %rsi */
	{EFFECT_NONE, PATTERN(0x48, 0x81, 0xee, ANY32)},      /* sub $x, %rsi */
	{EFFECT_NONE, PATTERN(0x48, 0xc1, 0x10ee, ANY)},      /* shr or sar $x, %rsi */
	{EFFECT_NONE, PATTERN(0x48, 0xc1, 0x10e8, ANY)},      /* shr or sar $x, %rax */
	{EFFECT_NONE, PATTERN(0x48, 0xd1, 0xfe)},	      /* sar %rsi */
	{EFFECT_PUSH, PATTERN(0x50)},			      /* push %rax */
	{EFFECT_PUSH, PATTERN(0x48, 0x83, 0xec, 0x08)},	      /* sub $8, %rsp */
	{EFFECT_POP, PATTERN(0x58)},			      /* pop %rax */
	{EFFECT_POP, PATTERN(0x48, 0x83, 0xc4, 0x08)},	      /* add $8, %rsp */
	{EFFECT_PUSH_FP, PATTERN(0x55)},
	{EFFECT_POP_FP, PATTERN(0x5d)},
	{EFFECT_SET_FP, PATTERN(0x48, 0x89, 0xe5)},
	{EFFECT_CALL, PATTERN(0xe8, ANY32)},
	{EFFECT_CALL, PATTERN(0x67, 0xe8, ANY32)},
	{EFFECT_CALL, PATTERN(0xff, 0x15, ANY32)},
	{EFFECT_CALL, PATTERN(0xff, 0xd0)},
	{EFFECT_BRANCH, PATTERN(0x0f70, ANY)},
	{EFFECT_LEAVE, PATTERN(0xc3)},
	{EFFECT_LEAVE, PATTERN(0xf3, 0xc3)},
	{EFFECT_LEAVE, PATTERN(0xeb, ANY)},
	{EFFECT_LEAVE, PATTERN(0xe9, ANY32)},
	{EFFECT_LEAVE, PATTERN(0xff, 0xe0)},
	{EFFECT_ANY, PATTERN(0x0f50)},			      /* push or pop */
	{EFFECT_ANY, PATTERN(0x31, ANY_REGS)},		      /* xor */
	{EFFECT_ANY, PATTERN(REX, 0x31, ANY_REGS)},	      /* xor */
	{EFFECT_ANY, PATTERN(REX, 0x89, ANY_REGS)},	      /* mov */
	{EFFECT_ANY, PATTERN(REX, 0x83, ANY_REGS, ANY)},      /* and, add... with a byte */
	{EFFECT_ANY, PATTERN(REX, 0xc7, 0x07c0, ANY32)},      /* mov $x */
	{EFFECT_ANY, PATTERN(REX, 0x8b, ANY_REG_RIP, ANY32)}, /* mov x(%rip) */
	{EFFECT_ANY, PATTERN(REX, 0x8d, ANY_REG_RIP, ANY32)}, /* lea x(%rip) */
};

/* Each may follow operand-size and segment prefixes. */
static const struct pattern paddings[] = {
	PATTERN(0x90),
	PATTERN(0xcc),
	PATTERN(0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0),
	PATTERN(0x0f, 0x1f, 0x80, 0, 0, 0, 0),
	PATTERN(0x0f, 0x1f, 0x44, 0, 0),
	PATTERN(0x0f, 0x1f, 0x40, 0),
	PATTERN(0x0f, 0x1f, 0),
};

enum effect take_instruction(struct cursor *code)
{
	for (size_t i = 0; i < ARRAY_SIZE(instructions); i++)
		if (accept_pattern(code, &instructions[i].pattern))
			return instructions[i].effect;
	return EFFECT_UNKNOWN;
}

static bool accept_padding(struct cursor *code)
{
	struct cursor trial = *code;

	while (cursor_accept(&trial, 0x66) || cursor_accept(&trial, 0x2e))
		continue;
	for (size_t i = 0; i < ARRAY_SIZE(paddings); i++) {
		if (accept_pattern(&trial, &paddings[i])) {
			*code = trial;
			return true;
		}
	}
	return false;
}

void skip_padding(struct cursor *code)
{
	while (accept_padding(code))
		continue;
}

bool arch_is_padding(struct bytes code)
{
	struct cursor cursor = cursor_over(code);

	skip_padding(&cursor);
	return !cursor.left;
}
