/* For workloads in C and C++ whose frames must survive optimisation. */
#pragma once

#ifdef __clang__
#define FRAME __attribute__((noinline, used))
#else
#define FRAME __attribute__((noipa, used))
#endif

/* After a call, keeps it from becoming a jump. Alone, keeps a function from being empty. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")
