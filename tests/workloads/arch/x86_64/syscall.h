#pragma once

static inline __attribute__((always_inline)) void bare_syscall(long number, long argument)
{
	__asm__ volatile("syscall" : "+a"(number) : "D"(argument) : "rcx", "r11", "memory");
}
