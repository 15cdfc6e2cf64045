"""A stack at every instruction of a chain of Java calls.

Samples would miss rare instructions, and under emulation all that follow no branch.
"""

import ctypes
import itertools
import os
import signal

import pytest
from harness import machine
from harness.probes import tracepoint
from harness.runtimes import NOT_IN_CI
from hotspot_support import (
    COMPILE_AT_ONCE,
    SERIAL,
    debians,
    java_frames,
    library,
    started,
)

pytestmark = [pytest.mark.arm64, NOT_IN_CI]

RUNTIMES = ["java"]
CHAIN = [
    "Steps.main",
    "Steps.compiled1",
    "Steps$First.compiled2",
    "Steps.interpreted3",
    "Steps.interpreted4",
    "Steps.compiled5",
    "Steps.compiled6",
    "Steps.interpreted7",
    "Steps.interpreted8",
]
COMPILERS = {"c1": "-XX:TieredStopAtLevel=1", "c2": "-XX:-TieredCompilation"}
NO_SAFEPOINTS = ["-XX:+UnlockDiagnosticVMOptions", "-XX:GuaranteedSafepointInterval=0"]
MAX_STEPS = 20_000

PTRACE_SINGLESTEP, PTRACE_DETACH, PTRACE_SEIZE = 9, 17, 0x4206
WAIT_FOR_THREADS = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)


@pytest.fixture
def java():
    return debians("java")


def ptrace(request, thread):
    assert LIBC.ptrace(request, thread, None, None) == 0, os.strerror(ctypes.get_errno())


def next_signal(thread):
    return os.WSTOPSIG(os.waitpid(thread, WAIT_FOR_THREADS)[1])


def step_between_marks(client, process):
    """Returns the stack after each instruction, by the signal that reports the step."""
    thread = int(process.stdout.readline())
    client.follow(process.pid)
    client.watch(process.pid)
    ptrace(PTRACE_SEIZE, thread)
    try:
        print(file=process.stdin, flush=True)
        assert next_signal(thread) == signal.SIGURG
        client.attach(tracepoint("signal", "signal_generate"))
        for count in range(MAX_STEPS):
            ptrace(PTRACE_SINGLESTEP, thread)
            if (stop := next_signal(thread)) != signal.SIGTRAP:
                break
            if count % 200 == 0:
                client.drain()
        assert stop == signal.SIGURG
        client.detach()
        return [next(same) for _, same in itertools.groupby(client.stacks(), lambda it: it.id)]
    finally:
        LIBC.ptrace(PTRACE_DETACH, thread, None, None)


def run_steps(client, java, compiler, throws):
    commands = ["quiet", "compileonly,Steps*::compiled*", "dontinline,Steps*::*"]
    commands.append("CompileThresholdScaling,Steps*::compiled*,0.05")
    flags = [f"-XX:CompileCommand={it}" for it in commands]
    flags += [COMPILERS[compiler], *COMPILE_AT_ONCE, SERIAL, *NO_SAFEPOINTS]
    with started(java, *flags, "Steps", library("steps"), throws) as process:
        return step_between_marks(client, process)


def assert_down_and_up(stacks):
    """Each stack is a start of the chain, and no frame comes or goes out of turn."""
    depths = []
    for stack in stacks:
        names = [name for name, _, _ in reversed(java_frames(stack))]
        assert None not in names, str(stack)
        names = [name for name in names if name.startswith("Steps")]
        if names[-2:] == ["Steps.compiled5", "Steps$First.<init>"]:
            names.pop()
        if names != ["Steps.main", "Steps.mark"]:
            assert names and names == CHAIN[: len(names)], str(stack)
            depths.append(len(names))
    down = list(range(1, len(CHAIN) + 1))
    assert [depth for depth, _ in itertools.groupby(depths)] == down + down[-2::-1]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_every_instruction_has_its_callers(client, java, compiler):
    stacks = run_steps(client, java, compiler, throws=False)
    print(f"{len(stacks)} stacks")
    for stack in stacks:
        assert stack.end == "complete", str(stack)
        assert machine.ARCH.JAVA_GUESSES_PUSHES or not any(it.guessed for it in stack.frames)
    assert_down_and_up(stacks)
    innermost = {stack.functions[0] for stack in stacks}
    assert {"I2C/C2I adapters", "vtable chunks"} <= innermost


@pytest.mark.parametrize("compiler", COMPILERS)
def test_exception_gives_no_wrong_callers(client, java, compiler):
    stacks = run_steps(client, java, compiler, throws=True)
    complete = [stack for stack in stacks if stack.end == "complete"]
    print(f"{len(complete)} of {len(stacks)} stacks complete")
    assert {stack.end for stack in stacks} <= {"complete", "runtime_unreadable"}
    assert_down_and_up(complete)
