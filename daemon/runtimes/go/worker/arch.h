/* What is read from the machine code of Go's runtime. Each `code` starts at a function's entry. */
#pragma once

#include <elf.h>

#include "bpf/rule.h"
#include "bpf/runtimes/go/layout.h"
#include "daemon/base/bytes.h"

#define GO_ARCH_RELATIVE R_X86_64_RELATIVE

/* No function that is looked into is longer. */
#define GO_ARCH_MAX_CODE 1024

/* From systemstack, which is at `address`: how to find g. */
bool go_arch_find_tls(struct bytes code, uint64_t address, struct go_facts *facts);

/* From asmcgocall. */
bool go_arch_find_call_c_slot(struct bytes code, struct go_facts *facts);

/* The rule where a function has moved sp by `frame_size`. `from_c` if it keeps C's registers. */
struct unwind_rule go_arch_rule(int32_t frame_size, bool from_c);

/*
 * Narrows the offsets from `*start` to `*end`, over which a function has a frame, to those at which
 * the frame pointer points to it, and gives the rule there. Returns false if there are none.
 */
bool go_arch_frame_pointer(struct bytes code, uint64_t *start, uint64_t *end,
			   struct unwind_rule *rule);
