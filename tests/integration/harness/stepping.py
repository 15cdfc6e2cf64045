"""Runs a process one instruction at a time. Each step makes it generate a SIGTRAP."""

import ctypes
import os
import signal

_PTRACE_SINGLESTEP = 9
_PTRACE_SEIZE = 0x4206
_LIBC = ctypes.CDLL(None)


def step_to_next_stop(pid, max_steps, drain=lambda: None):
    """Takes a stopped process to its next SIGSTOP, and calls `drain` now and then."""

    def request(number):
        assert _LIBC.ptrace(*map(ctypes.c_long, (number, pid, 0, 0))) == 0
        return os.WSTOPSIG(os.waitpid(pid, 0)[1])

    request(_PTRACE_SEIZE)
    for count in range(max_steps):
        if request(_PTRACE_SINGLESTEP) == signal.SIGSTOP:
            return
        if count % 200 == 0:
            drain()
    raise AssertionError(f"no stop within {max_steps} instructions")
