/* The machine's part of go/foreign.c. */
#pragma once

/* Where a program's only thread-local variable is, in words from the thread pointer. */
#define ONLY_TLS_WORD 2

/*
 * Its frame is found by x19, so the daemon walks its stacks, from a snapshot and by the full CFI.
 */
__asm__(".text\n"
	".balign 4\n"
	".globl c_leaf\n"
	".type c_leaf, %function\n"
	"c_leaf:\n"
	".cfi_startproc\n"
	"stp x19, x30, [sp, -16]!\n"
	".cfi_def_cfa_offset 16\n"
	".cfi_offset x19, -16\n"
	".cfi_offset x30, -8\n"
	"mov x19, sp\n"
	".cfi_def_cfa_register x19\n"
	"mov w0, 0\n"
	"bl getpgid\n"
	"ldp x19, x30, [sp], 16\n"
	".cfi_def_cfa sp, 0\n"
	".cfi_restore x19\n"
	".cfi_restore x30\n"
	"ret\n"
	".cfi_endproc\n"
	".size c_leaf, . - c_leaf");
