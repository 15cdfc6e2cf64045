/*
 * The runtime info describes the runtime in one file. The worker finds it out from the file alone,
 * so a runtime is attached to a process as soon as that file is opened.
 */
#pragma once

#include "bpf/abi/types.h"
#include "bpf/abi/runtime_list.h"

#define RUNTIME_MAX_RANGES 32
#define RUNTIME_DATA_SIZE 640

/*
 * A role is a number that tells a runtime's step what kind of code a frame is in. This one is for a
 * runtime that is refused. Each runtime defines its others.
 */
#define RUNTIME_ROLE_UNSUPPORTED 0xffff

/*
 * Code at which the walker calls the runtime's step, by ELF virtual address. The first match wins.
 */
struct runtime_range {
	__u64 start;
	__u32 size;
	__u32 role; /* from 1 up to RUNTIME_ROLE_UNSUPPORTED */
};

struct runtime_info {
	__u32 runtime;	     /* enum runtime_number */
	__u32 supported;     /* if not, it is refused: nothing is collected */
	__u16 is_suspected;  /* a refused one may not be there at all */
	__u16 lists_threads; /* its inspector can, for this file */
	char product[20];    /* its name for users; that of its frames' kind if empty */
	char version[28];    /* empty if unknown */
	__u32 range_count;
	struct runtime_range ranges[RUNTIME_MAX_RANGES];
	__u32 default_role; /* of the code in no range; 0 for none */
	/*
	 * If not 0, the runtime unwinds all of the process's code that is in no ELF file, and that
	 * code has this role.
	 */
	__u32 jit_code_role;
	__u64 data[RUNTIME_DATA_SIZE / sizeof(__u64)]; /* the runtime's own, such as offsets */
};

/* The runtime info of a module, as BPF finds it by the module's number. */
struct attachment {
	__u64 bias; /* of the runtime's file */
	__u32 module;
	__u32 host;		 /* that file's module: not `module` for JIT code */
	__u32 incomplete_reason; /* why `info` can't be used, or 0 */
	__u32 generation;	 /* changes when all symbol records must be sent again */
	__u64 digest;		 /* of the file's runtime info */
	__u64 secret[4];	 /* for tags, as a key of hash.h */
	/* The info's `data` was prepared for another process: see bpf/runtimes/core/collectors.h.
	 */
	__u64 is_template;
	struct runtime_info info;
};

/* Returns the runtime's number in the high half and the role in the low half, or 0. */
WALK_INLINE __u32 runtime_role_at(const struct runtime_info *info, __u64 address)
{
	for (__u32 i = 0; i < RUNTIME_MAX_RANGES && i < info->range_count; i++) {
		if (address - info->ranges[i].start < info->ranges[i].size)
			return info->runtime << 16 | (info->ranges[i].role & 0xffff);
	}
	return info->default_role ? info->runtime << 16 | (info->default_role & 0xffff) : 0;
}
