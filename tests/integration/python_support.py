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
SCENES = ["calls", "rare_paths", "generators", "coroutines", "threads", "names", "long_code"]
SCENES += ["reuse", "forks", "passes", "recursion"]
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
    return [stack for stack, _ in results]


def assert_sample_in_order(stack):
    """In the eval function's prologue, a group of frames could go to the wrong call."""
    own = [at for at, it in enumerate(stack.frames) if (it.file or "").endswith("busy.py")]
    assert own and stack.functions[own[-1]] == "<module>", stack
    assert EVAL not in stack.functions[own[-1] + 2 :], stack
    for at in own:
        if stack.functions[at].endswith("<lambda>"):  # sorted() calls it
            assert stack.frames[at + 1].kind == "native", stack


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
    for stack in complete:
        assert_sample_in_order(stack)
    assert all(name and file for stack in complete for name, file, _ in python_frames(stack))
