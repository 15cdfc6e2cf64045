"""A stack at every instruction of Go's switches between stacks.

Under emulation a timer interrupts only after a branch, so samples miss most of a prologue.
"""

import ctypes
import itertools
import os
import re
import signal
import subprocess

import pytest

import go_support as go
from harness import machine, probes
from harness.runtimes import NOT_IN_CI

pytestmark = [pytest.mark.arm64, NOT_IN_CI]

RUNTIMES = ["go"]
MAX_STEPS = 1500  # of an episode
CALLERS = ["main.steps", "main.main", "runtime.main", "runtime.goexit"]
ROOTS = {"runtime.mcall", "runtime.morestack", "gogo", "runtime.goexit"}

PTRACE_CONT, PTRACE_SINGLESTEP, PTRACE_SEIZE = 7, 9, 0x4206
WAIT_FOR_THREADS = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)


def ptrace(request, thread, data=0):
    """Returns the signal at which the thread stops next, or None if it ends."""
    result = LIBC.ptrace(request, thread, None, ctypes.c_long(data))
    assert result == 0, os.strerror(ctypes.get_errno())
    status = os.waitpid(thread, WAIT_FOR_THREADS)[1]
    return os.WSTOPSIG(status) if os.WIFSTOPPED(status) else None


def do_without_vdso(program, pid):
    """It would start again for ever, since the clock ticks between its steps."""
    symbols = machine.run(["nm", program]).stdout
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(int(re.search(r"(\w+) . runtime.vdsoClockgettimeSym", symbols)[1], 16))
        memory.write(bytes(8))


def run_to_mark(thread):
    stop = 0
    while (stop := ptrace(PTRACE_CONT, thread, stop)) != signal.SIGSTOP:
        assert stop, "the program has ended"


def step_episode(client, thread):
    """Steps to the next SIGSTOP, or runs there after MAX_STEPS. Returns the steps' calls."""
    start, stop = sum(client.totals().values()), signal.SIGTRAP
    for count in range(MAX_STEPS):
        stop = ptrace(PTRACE_SINGLESTEP, thread, 0 if stop == signal.SIGTRAP else stop)
        assert stop, "the program has ended"
        if stop == signal.SIGSTOP:
            break
        if count % 100 == 0:
            client.drain()
    calls = slice(start, sum(client.totals().values()))
    if stop != signal.SIGSTOP:
        run_to_mark(thread)
    return calls


def is_in_handler(stack):
    places = (f"{frame.module} {frame.function}" for frame in stack.frames)
    return any(re.search(r"vdso|runtime\.sigreturn|__restore_rt", it) for it in places)


def follows(before, after):
    """Whether one instruction can lead from the one stack to the other."""
    if is_in_handler(before) != is_in_handler(after):
        return True
    before, after = before.functions, after.functions
    return before[-1] != after[-1] or after[1:] in (before, before[1:]) or after == before[1:]


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("version, kind", [("debian", "plain"), ("debian", "cgo"), ("path", "cgo")])
def test_every_instruction(client, spawn, version, kind):
    program = go.build(version, kind)
    process = spawn([program, "steps", "at-once"], held=False, stdout=subprocess.PIPE, text=True)
    thread, count = map(int, process.stdout.readline().split())
    process.wait_stopped()
    do_without_vdso(program, process.pid)
    client.follow(process.pid)
    client.watch(process.pid)
    try:
        ptrace(PTRACE_SEIZE, thread)
        run_to_mark(thread)
        flags = probes.USER | probes.LABELS
        client.attach(probes.tracepoint("signal", "signal_generate", flags=flags))
        episodes = [step_episode(client, thread) for _ in range(count)]
        client.detach()
    finally:
        os.kill(process.pid, signal.SIGKILL)
        if thread != process.pid:
            os.waitpid(thread, WAIT_FOR_THREADS)
    stacks = client.stacks()
    print(f"{version} {kind}: {len(stacks)} stacks")

    assert not [str(stack) for stack in stacks if stack.end != "complete"]
    leaves = {stack.functions[0].removeprefix("runtime.") for stack in stacks if stack.functions[0]}
    assert leaves >= {"mcall", "gogo", "systemstack", "sigtramp", "morestack"}
    assert machine.ARCH.GO_CLOCK in leaves
    assert kind == "plain" or leaves >= {"asmcgocall", "crosscall2", "cgocallback"}
    for stack in stacks:
        if "main.steps" in stack.functions:
            assert (stack.functions[-4:], stack.labels) == (CALLERS, {"k000": "v000"}), stack
        else:  # the scheduler, or another goroutine
            assert stack.functions[-1] in ROOTS, stack
    for calls in episodes:
        for before, after in itertools.pairwise(stacks[calls]):
            assert follows(before, after), f"{before}\n{after}"
