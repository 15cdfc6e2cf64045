"""A thread in a second interpreter has its frames, and then those of the one that it came from."""

from pathlib import Path

import pytest
from harness import interpreters
from harness.probes import syscall
from python_support import (
    ENVIRONMENT,
    SCRIPTS,
    assert_equal_to_traceback,
    assert_groups_precede_eval,
    from_conda,
    python_frames,
    version_id,
)
from test_python_versions import VERSIONS

RUNTIMES = ["python", "jit"]

PYTHON = Path("/usr/bin/python3").resolve()
SCRIPT = SCRIPTS / "subinterpreters.py"


def run(client, python, *scenes):
    argv = [python, SCRIPT, *scenes]
    return interpreters.run_reporting(client, argv, syscall("fsync"), ENVIRONMENT)


def check_scenes(client, python):
    results = run(client, python, "calls", "nested", "threads")
    assert_equal_to_traceback(results)
    for stack, _ in results:
        assert_groups_precede_eval(stack)
        for at, frame in enumerate(stack.frames):
            if frame.kind == "python" and frame.function == "enter":
                assert stack.frames[at - 1].kind == "native", stack


def check_samples(client, python):
    stacks = interpreters.sample(client, [python, SCRIPT, "busy"], 1000, ENVIRONMENT)
    for stack in interpreters.assert_complete_and_named(stacks, "python"):
        names = [name for name, _, _ in python_frames(stack)]
        assert "spin" not in names or names[-5:] == "spin <module> enter busy <module>".split()


@pytest.mark.every_kernel
def test_frames_equal_tracebacks(client):
    check_scenes(client, PYTHON)


@pytest.mark.runtimes
@pytest.mark.parametrize("check", [check_scenes, check_samples])
@pytest.mark.parametrize("version", VERSIONS, ids=version_id)
def test_versions(client, check, version):
    check(client, from_conda(version))


@pytest.mark.runtimes
@pytest.mark.parametrize("version", VERSIONS[:4])
def test_state_that_is_entered_again(client, version):
    """Its traceback leaves out the interpreter between. Before 3.11 the order is not known."""
    [(stack, _)] = run(client, from_conda(version), "again")
    if version.startswith("3.11"):
        names = [name for name, _, _ in python_frames(stack)]
        assert names == ["probe", "call_back", "<module>", "enter", "again", "<module>"]
    assert stack.end == ("complete" if version.startswith("3.11") else "runtime_unreadable")
