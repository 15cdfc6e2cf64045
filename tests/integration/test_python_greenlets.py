"""Stacks in greenlets, with Debian's stripped module and with PyPI's and conda-forge's."""

import collections
from pathlib import Path

import pytest
from harness import interpreters, runtimes
from python_support import (
    ENVIRONMENT,
    NEWEST,
    SCRIPTS,
    assert_equal_to_traceback,
    assert_groups_precede_eval,
    extension,
    from_conda,
    python_frames,
    run_script,
    wheels,
)

RUNTIMES = ["python", "jit"]

PYTHON = Path("/usr/bin/python3").resolve()

WHEELS = [
    ("3.8.20", "0.4.17"),
    ("3.9.23", "1.1.3"),
    ("3.10.22", "1.1.3"),
    ("3.10.22", "2.0.2"),
    ("3.11.17", "3.0.3"),
    ("3.12.15", "3.1.1"),
    ("3.13.16=*_cp313", "3.2.4"),
    ("3.14.6=*_cp314", "3.5.6"),
    ("3.14.6=*_cp314t", "3.5.6"),
    (NEWEST, "3.5.6"),
]


def in_greenlet(stack):
    """Whether the outermost frame is greenlet's own."""
    return "greenlet" in Path(stack.frames[-1].module or "").name


def check_scenes(client, python, env=()):
    scenes = ["resumed", "nested", "ending", "starting", "threads"]
    results = run_script(client, python, "greenlets.py", *scenes, env=env)
    assert_equal_to_traceback(results)
    for stack, frames in results:
        assert_groups_precede_eval(stack)
        assert in_greenlet(stack) != frames[-1][0].endswith(("<module>", "_bootstrap")), stack


def check_switches(client, python, env=()):
    """Each greenlet has native frames of its own, which must go with its Python frames."""
    argv = [python, SCRIPTS / "greenlets.py", extension(), "switching"]
    stacks = interpreters.sample(client, argv, 2000, {**ENVIRONMENT, **dict(env)})
    print(collections.Counter(stack.end for stack in stacks))
    for stack in (stack for stack in stacks if stack.end == "complete"):
        names = [name.rpartition(".")[2] for name, _, _ in python_frames(stack)]
        assert in_greenlet(stack) != ("<module>" in names), stack
        assert "relay" in names or "python_relay" not in stack.functions, stack
        assert "relayed" not in names or "python_relay" in stack.functions, stack
        assert "plain" not in names or names == ["plain"], stack


def test_frames_equal_tracebacks(client):
    check_scenes(client, PYTHON)


def test_complete_samples_of_switches_are_right(client):
    check_switches(client, PYTHON)


@pytest.mark.runtimes
@pytest.mark.parametrize("check", [check_scenes, check_switches])
@pytest.mark.parametrize("release, version", WHEELS)
def test_wheels(client, check, release, version):
    python = from_conda(release)
    check(
        client,
        python,
        {"PYTHONPATH": str(wheels(python, f"greenlet=={version}", strip="*greenlet.cpython*.so"))},
    )


@pytest.mark.runtimes
@pytest.mark.parametrize("check", [check_scenes, check_switches])
def test_conda_forge(client, check):
    check(client, (runtimes.install("python=3.12.15", "greenlet=3.2.4") / "bin/python3").resolve())
