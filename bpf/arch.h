/* Selects the target's registers. The BPF build names its target with __TARGET_ARCH_*. */
#pragma once

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#include "arch/x86_64/regs.h"
#else
#error "stackd supports x86-64 only"
#endif
