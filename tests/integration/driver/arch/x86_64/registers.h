#pragma once

struct pt_regs___kernel {
	unsigned long di;
	unsigned long orig_ax;
	unsigned long ip;
} __attribute__((preserve_access_index));

#define SYSCALL_OF(saved) ((__s64)(saved)->orig_ax)
#define ARGUMENT_OF(saved) ((saved)->di)
#define PC_OF(saved) ((saved)->ip)
