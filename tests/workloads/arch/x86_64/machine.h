#pragma once

static inline __attribute__((always_inline)) void bare_syscall(long number, long argument)
{
	__asm__ volatile("syscall" : "+a"(number) : "D"(argument) : "rcx", "r11", "memory");
}

#define CONTEXT_PC(context) ((context)->uc_mcontext.gregs[REG_RIP])

/* Calls the first of a list of functions with the rest. harness/arch/ has its size. */
/* clang-format off */
#define LINK_CODE(variant) (const unsigned char[]){ \
	0x55,			/* push %rbp */ \
	0x48, 0x89, 0xe5,	/* mov %rsp, %rbp */ \
	0xb0, variant,		/* mov $variant, %al */ \
	0x48, 0x83, 0xc7, 0x08,	/* add $8, %rdi */ \
	0xff, 0x57, 0xf8,	/* call *-8(%rdi) */ \
	0x5d,			/* pop %rbp */ \
	0xc3,			/* ret */ \
}
/* clang-format on */
