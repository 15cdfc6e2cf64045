"""A stack at every instruction of a chain of Java calls.

Samples would miss rare instructions, and under emulation all that follow no branch.
"""

import itertools

import pytest
from harness import machine
from harness.runtimes import NOT_IN_CI
from hotspot_stepping import NO_SAFEPOINTS, step_between_marks
from hotspot_support import (
    COMPILE_AT_ONCE,
    NEWEST,
    SERIAL,
    jdk,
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


@pytest.fixture(params=["installed"] if machine.GUEST else ["installed", 21, 25, NEWEST])
def java(request):
    return jdk(request.param)


def run_steps(client, java, compiler, throws):
    commands = ["quiet", "compileonly,Steps*::compiled*", "dontinline,Steps*::*"]
    commands.append("CompileThresholdScaling,Steps*::compiled*,0.05")
    flags = [f"-XX:CompileCommand={it}" for it in commands]
    flags += [COMPILERS[compiler], *COMPILE_AT_ONCE, SERIAL, *NO_SAFEPOINTS]
    with started(java, *flags, "Steps", library("steps"), throws) as process:
        step_between_marks(client, process)
        return [next(same) for _, same in itertools.groupby(client.stacks(), lambda it: it.id)]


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
