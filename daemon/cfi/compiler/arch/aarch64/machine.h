/* See x86_64/machine.h for what these mean. */
#pragma once

#define ARCH_ELF_MACHINE EM_AARCH64
#define ARCH_FUNCTION_ALIGN 16
#define ARCH_MAX_KNOWN_CODE 512

/* It needs no heed, since the walker strips every return address. */
#define ARCH_CFA_SIGNS DW_CFA_AARCH64_negate_ra_state
