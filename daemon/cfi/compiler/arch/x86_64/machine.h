#pragma once

#define ARCH_ELF_MACHINE EM_X86_64

/* Compilers pad up to a multiple of this between functions. */
#define ARCH_FUNCTION_ALIGN 16

/* No code that is recognised is longer. */
#define ARCH_MAX_KNOWN_CODE 512

/* The call frame instruction that says whether the return address is signed, or none. */
#define ARCH_CFA_SIGNS DW_CFA_nop
