"""Checks that any CPython must pass. Expected frames are what its own `traceback` module says."""

import collections
import json
import os
import subprocess
import tempfile

from harness import machine, workloads
from harness.probes import perf_event, uprobe
from harness.processes import Process

SCRIPTS = workloads.SOURCES / "python"
SCENES = "calls generators coroutines threads names long_code reuse forks passes recursion".split()
EVAL = "_PyEval_EvalFrameDefault"
ENVIRONMENT = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}


def extension(*flags):
    return workloads.build("python_probe.c", flags=["-shared", "-fPIC", *flags], name="libprobe.so")


def shared_build(library):
    rpath = f"-Wl,-rpath,{library.parent}"
    return workloads.build("python_main.c", libraries=[library], flags=[rpath], name="embedder")


def python_frames(stack):
    return [[it.function, it.file, it.line] for it in stack.frames if it.kind == "python"]


def run_script(client, python, script, *arguments, watch=True, env=(), between=None):
    """Gives each probe's Stack with the frames that Python reported there, or with None.

    `between(process)` is called in place of letting the script run to its end at once.
    """
    argv = [python, SCRIPTS / script, extension(), *arguments]
    options = {"held": False, "env": {**ENVIRONMENT, **dict(env)}}
    with tempfile.TemporaryFile("a+") as output, Process(argv, stdout=output, **options) as process:
        process.wait_stopped()
        client.follow(process.pid)
        if watch:
            client.watch(process.pid)
        client.attach(uprobe(extension(), "python_probe"))
        if between:
            between(process)
        process.run()
        output.seek(0)
        reports = {(pid, number): frames for pid, number, frames in map(json.loads, output)}
    pairs = zip(client.calls(), client.stacks())
    results = [(stack, reports.pop((call.pid, call.argument), None)) for call, stack in pairs]
    assert results and not reports
    return results


def assert_equal_to_traceback(results):
    for stack, expected in results:
        assert python_frames(stack) == expected, stack
        assert stack.end == "complete", stack


def assert_passes_alternate(stack):
    order = [name for name in stack.functions if name and name.endswith(("descend", "_relay"))]
    assert [name.rpartition(".")[2] for name in order] == ["descend", "python_relay"] * 100


def assert_groups_precede_eval(stack):
    """A stripped file has no name for the eval function's cold part."""
    for frame, caller in zip(stack.frames, stack.frames[1:]):
        if frame.kind == "python" and caller.kind != "python":
            assert (caller.function or EVAL).startswith(EVAL), stack


def check_scenes(client, python, scenes=SCENES, env=()):
    results = run_script(client, python, "scenes.py", *scenes, env=env)
    assert_equal_to_traceback(results)
    for stack, _ in results:
        assert stack.functions[0] == "python_probe"
        assert_groups_precede_eval(stack)
    if "passes" in scenes:
        [deep] = [stack for stack, _ in results if "passes" in stack.functions]
        assert_passes_alternate(deep)


def is_in_order(stack):
    """Whether the callbacks of sorted() are inside a native call that is inside work()."""
    names = [it.function if it.kind == "python" else None for it in stack.frames]
    if names[-1] or [name for name in names if name][-2:] != ["main", "<module>"]:
        return False
    lambdas = [at for at, name in enumerate(names) if name and name.endswith("<lambda>")]
    outermost = stack.functions.index("<module>") if names.count("<module>") == 1 else None
    return all(names[at + 1] is None for at in lambdas) and not (
        outermost and EVAL in stack.functions[outermost + 2 :]  # noqa: E203
    )


def check_samples(client, python, count):
    options = {"held": False, "env": ENVIRONMENT, "stdout": subprocess.DEVNULL}
    with Process([python, SCRIPTS / "busy.py"], **options) as process:
        process.wait_stopped()
        client.follow(process.pid)
        client.watch(process.pid)
        process.release()
        client.attach(perf_event(99 if machine.GUEST else 1999))
        client.wait_for_calls(count)
        client.detach()
    stacks = client.stacks()
    ends = collections.Counter(stack.end for stack in stacks)
    complete = [stack for stack in stacks if stack.end == "complete"]
    print(f"{len(complete)} of {len(stacks)} samples complete: {ends}")
    assert len(complete) >= 0.99 * len(stacks), ends
    # The first few may be from before main().
    wrong = [stack for stack in complete if not is_in_order(stack)]
    assert len(wrong) <= 0.002 * len(stacks) + 1, f"{len(wrong)} such as {wrong[-1]}"
    assert all(name and file for stack in complete for name, file, _ in python_frames(stack))
