#pragma once

static inline __attribute__((always_inline)) void bare_syscall(long number, long argument)
{
	register long x8 __asm__("x8") = number;
	register long x0 __asm__("x0") = argument;

	__asm__ volatile("svc #0" : "+r"(x0) : "r"(x8) : "memory");
}

#define CONTEXT_PC(context) ((context)->uc_mcontext.pc)

/* clang-format off */
#define LINK_CODE(variant) (const unsigned int[]){ \
	0xa9bf7bfd,			/* stp x29, x30, [sp, -16]! */ \
	0x910003fd,			/* mov x29, sp */ \
	0x52800009 | (variant) << 5,	/* mov w9, variant */ \
	0xf8408410,			/* ldr x16, [x0], 8 */ \
	0xd63f0200,			/* blr x16 */ \
	0xa8c17bfd,			/* ldp x29, x30, [sp], 16 */ \
	0xd65f03c0,			/* ret */ \
}
/* clang-format on */
