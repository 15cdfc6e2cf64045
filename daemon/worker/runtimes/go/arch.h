/* What is read from the machine code of Go's runtime. Each `code` starts at a function's entry. */
#pragma once

#include "daemon/worker/runtimes/go/rows.h"

/* No function that is looked into is longer. */
#define GO_ARCH_MAX_CODE 1024

/* Whether a call leaves its return address in a register. */
extern const bool go_arch_has_link;

/* The type of relocation that adds a symbol's address. */
extern const uint32_t go_arch_absolute;

/* From the assembly function of this name, which is at `address`: where g is in TLS. */
extern const char go_arch_tls_function[];
bool go_arch_find_tls(struct bytes code, uint64_t address, struct go_info *info);

/* From asmcgocall. */
bool go_arch_find_call_c_slot(struct bytes code, struct go_info *info);

/* How much of the start of a function has GO_ROLE_LEAVING. */
uint64_t go_arch_leaving_size(const struct go_binary *binary, const struct go_function *function);

/* A range of a function's code, over which Go's table gives one size for its frame. */
struct go_pc_range {
	const struct go_binary *binary;
	const struct go_function *function;
	uint64_t start, end;
	int32_t size;
	int32_t first_size; /* the first of the function's that is not 0 */
	bool moves_sp;	    /* the table may be wrong, and no role makes up for that */
};

int go_arch_add_rows(const struct go_pc_range *range, struct cfi_overlay *out);
