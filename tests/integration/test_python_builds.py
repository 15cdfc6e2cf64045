"""CPython's JIT and its tail-call interpreter.

No package has the latter. $STACKD_PYTHONS names further programs to test, separated by colons.
"""

import os
import re
from pathlib import Path

import pytest
from harness import interpreters, machine
from python_support import (
    ENVIRONMENT,
    NEWEST,
    SCENES,
    SCRIPTS,
    assert_equal_to_traceback,
    assert_passes_alternate,
    extension,
    from_conda,
    python_frames,
    run_script,
    version_id,
)

RUNTIMES = ["python", "jit"]

JIT = {"PYTHON_JIT": "1"}
HOT = SCRIPTS / "hot.py"

WITH_JIT = [
    pytest.param("3.14.6=*_cp314", marks=pytest.mark.runtimes),
    pytest.param(NEWEST, marks=pytest.mark.installs),
]
OTHERS = [it for it in os.environ.get("STACKD_PYTHONS", "").split(":") if it]


@pytest.fixture(
    params=WITH_JIT + [pytest.param(it, marks=pytest.mark.runtimes) for it in OTHERS],
    ids=version_id,
)
def python(request):
    return Path(request.param) if request.param in OTHERS else from_conda(request.param)


def has_jit(python):
    return (
        machine.run([python, "-c", "import sys; print(sys._jit.is_available())"]).stdout == "True\n"
    )


def runs_generated_code(stack):
    return any(frame.kind == "native" and not frame.module for frame in stack.frames)


def assert_in_place(stack):
    """Only sorted() divides the frames into groups, and each caller is at a line that calls."""
    lines = HOT.read_text().splitlines()
    own = [at for at, frame in enumerate(stack.frames) if frame.file == str(HOT)]
    assert stack.functions[own[-1]] == "<module>", stack
    for callee, caller in zip(own, own[1:]):
        line = lines[stack.frames[caller].line - 1]
        assert re.search(rf"\b{stack.functions[callee]}\b", line), stack
        if "numbers()" not in line:  # a generator gets a call of its own until that is specialised
            assert (caller - callee > 1) == ("sorted" in line), stack
    inner = [at for at, it in enumerate(stack.frames) if it.kind == "native" and not it.module]
    assert all(at < own[-1] for at in inner), stack


def test_frames_in_hot_loops_equal_tracebacks(client, python):
    results = run_script(client, python, "hot.py", env=JIT)
    assert_equal_to_traceback(results)
    for stack, _ in results:
        assert_in_place(stack)
    assert any(runs_generated_code(stack) for stack, _ in results) == has_jit(python)


@pytest.mark.runtimes
def test_scenes(client, python):
    results = run_script(client, python, "scenes.py", *SCENES, env=JIT)
    assert_equal_to_traceback(results)
    [deep] = [stack for stack, _ in results if "passes" in stack.functions]
    assert_passes_alternate(deep)


@pytest.mark.runtimes
def test_samples_of_hot_loops_are_whole(client, python):
    argv = [python, HOT, extension(), "forever"]
    stacks = interpreters.sample(client, argv, 5000, {**ENVIRONMENT, **JIT})
    whole = interpreters.assert_complete_and_named(stacks, "python")
    print(f"{sum(map(runs_generated_code, stacks))} have generated code")
    assert len(whole) >= 0.995 * len(stacks)
    for stack in whole:
        assert python_frames(stack), stack
        assert_in_place(stack)
