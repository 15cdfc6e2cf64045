/* What the compiler needs to know about the target. The folder under arch/ supplies it. */
#pragma once

#include "bpf/rule.h"
#include "daemon/cfi/compiler/image.h"
#include "daemon/cfi/row.h"

#define ARCH_ELF_MACHINE EM_X86_64

/* The compact rule that says exactly what a row says, or RULE_DEFER. */
struct unwind_rule arch_classify(const struct cfi_row *row);
