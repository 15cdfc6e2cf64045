/*
 * The runtimes. Each has a folder of its name in bpf/runtimes and in daemon/worker/runtimes. All
 * that the daemon itself knows of one is in its line here.
 */
#pragma once

#include "bpf/abi/types.h"

#define RUNTIME_HAS_IP 1	  /* the `ip` of its frames is an address of machine code */
#define RUNTIME_INTERPRETER 2	  /* it uses interpreter/, and only records name its frames */
#define RUNTIME_READS_PROCESS 4	  /* the worker needs the process's memory or files for names */
#define RUNTIME_PREPARES 8	  /* it also needs them for the info that BPF unwinds by */
#define RUNTIME_NEVER_UNWINDS 16  /* it only adds frames to those that the walk finds without it */
#define RUNTIME_COUNTS_INLINED 32 /* see is_filler() */

/* X(folder, frame kind, traits) */
/* clang-format off */
#define RUNTIMES(X) \
	X(go, GO, RUNTIME_HAS_IP) \
	X(python, PYTHON, RUNTIME_INTERPRETER | RUNTIME_NEVER_UNWINDS) \
	X(ruby, RUBY, RUNTIME_INTERPRETER) \
	X(perl, PERL, RUNTIME_INTERPRETER | RUNTIME_NEVER_UNWINDS) \
	X(jit, JIT, RUNTIME_HAS_IP) \
	X(hotspot, JAVA, RUNTIME_READS_PROCESS | RUNTIME_PREPARES | RUNTIME_COUNTS_INLINED) \
	X(php, PHP, RUNTIME_INTERPRETER) \
	X(dotnet, DOTNET, RUNTIME_READS_PROCESS | RUNTIME_HAS_IP) \
	X(v8, JS, RUNTIME_READS_PROCESS) \
	X(beam, BEAM, RUNTIME_INTERPRETER) \
	X(luajit, LUA, RUNTIME_INTERPRETER) \
	/* end of the list */
/* clang-format on */

enum runtime_number {
	RUNTIME_NONE,
#define RUNTIME_NUMBER(name, ...) RUNTIME_NUMBER_##name,
	RUNTIMES(RUNTIME_NUMBER)
#undef RUNTIME_NUMBER
	RUNTIME_LIMIT,
};

WALK_INLINE bool runtime_has_trait(__u32 number, __u32 trait)
{
#define RUNTIME_BIT(name, kind, traits) | ((traits) & trait ? 1U << RUNTIME_NUMBER_##name : 0)
	return (0 RUNTIMES(RUNTIME_BIT)) >> number % 32 & 1;
#undef RUNTIME_BIT
}
