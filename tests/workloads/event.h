/* For workloads that make their traced event without the C library, and can wait for the test. */
#pragma once

#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "machine.h"
#include "workload.h"

/* Calls getpgid() from the frame that this is in. The test sees `tag` as the call's argument. */
static inline __attribute__((always_inline)) void event(long tag)
{
	bare_syscall(SYS_getpgid, tag);
}

/* Stops the process if the test has set HOLD, which it does not under gdb. */
static inline void hold(void)
{
	if (getenv("HOLD"))
		(void)raise(SIGSTOP);
}
