/* The machine's part of go/foreign.c. */
#pragma once

/* Where a program's only thread-local variable is, in words from the thread pointer. */
#define ONLY_TLS_WORD (-1)

/*
 * Its frame is found by rbx, so the daemon walks its stacks, from a snapshot and by the full CFI.
 */
__asm__(".text\n"
	".globl c_leaf\n"
	".type c_leaf, @function\n"
	"c_leaf:\n"
	".cfi_startproc\n"
	"push %rbx\n"
	".cfi_def_cfa_offset 16\n"
	".cfi_offset %rbx, -16\n"
	"mov %rsp, %rbx\n"
	".cfi_def_cfa_register %rbx\n"
	"xor %edi, %edi\n"
	"call getpgid@PLT\n"
	"pop %rbx\n"
	".cfi_def_cfa %rsp, 8\n"
	"ret\n"
	".cfi_endproc\n"
	".size c_leaf, . - c_leaf");
