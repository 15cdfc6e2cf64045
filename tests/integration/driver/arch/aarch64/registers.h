#pragma once

struct pt_regs___kernel {
	__u64 regs[31];
	__u64 pc;
	__u64 orig_x0;
	__s32 syscallno;
} __attribute__((preserve_access_index));

#define SYSCALL_OF(saved) ((saved)->syscallno)
#define ARGUMENT_OF(saved) (SYSCALL_OF(saved) < 0 ? (saved)->regs[0] : (saved)->orig_x0)
#define PC_OF(saved) ((saved)->pc)
