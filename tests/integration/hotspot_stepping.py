"""Steps a Java thread through each instruction between two calls of Steps.mark()."""

import ctypes
import os
import signal

from harness.probes import tracepoint

NO_SAFEPOINTS = ["-XX:+UnlockDiagnosticVMOptions", "-XX:GuaranteedSafepointInterval=0"]
MAX_STEPS = 100_000

PTRACE_SINGLESTEP, PTRACE_DETACH, PTRACE_SEIZE = 9, 17, 0x4206
WAIT_FOR_THREADS = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)


def ptrace(request, thread):
    assert LIBC.ptrace(request, thread, None, None) == 0, os.strerror(ctypes.get_errno())


def next_signal(thread):
    return os.WSTOPSIG(os.waitpid(thread, WAIT_FOR_THREADS)[1])


def step_between_marks(client, process):
    """Has the client take a stack after each instruction, by the signal that reports the step."""
    thread = int(process.stdout.readline())
    probe = tracepoint("signal", "signal_generate")
    client.load(probe, max_calls=2 * MAX_STEPS)  # a step gives two signals
    client.follow(process.pid)
    client.watch(process.pid)
    ptrace(PTRACE_SEIZE, thread)
    try:
        print(file=process.stdin, flush=True)
        assert next_signal(thread) == signal.SIGURG
        client.attach(probe)
        for count in range(MAX_STEPS):
            ptrace(PTRACE_SINGLESTEP, thread)
            if (stop := next_signal(thread)) != signal.SIGTRAP:
                break
            if count % 200 == 0:
                client.drain()
        assert stop == signal.SIGURG
        client.detach()
    finally:
        LIBC.ptrace(PTRACE_DETACH, thread, None, None)
