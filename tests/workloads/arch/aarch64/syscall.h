#pragma once

static inline __attribute__((always_inline)) void bare_syscall(long number, long argument)
{
	register long x8 __asm__("x8") = number;
	register long x0 __asm__("x0") = argument;

	__asm__ volatile("svc #0" : "+r"(x0) : "r"(x8) : "memory");
}
