"""Checks that any CPython must pass. Expected frames are what its own `traceback` module says."""

import os

from harness import cache, interpreters, machine, runtimes, workloads
from harness.probes import uprobe

SCRIPTS = workloads.SOURCES / "python"
SCENES = ["calls", "rare_paths", "generators", "coroutines", "threads", "names", "long_code"]
SCENES += ["reuse", "forks", "passes", "recursion"]
EVAL = "_PyEval_EvalFrameDefault"
ENVIRONMENT = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
NEWEST = "3.15.1=*_cp315"


def from_conda(version):
    return (runtimes.install(f"python={version}") / "bin" / "python3").resolve()


def version_id(version):
    return version.replace("=*_", "-")


def wheels(python, *requirements, strip=None):
    """The folder that has these packages from PyPI. Files that match `strip` lose their symbols."""

    def install(folder):
        options = ["--quiet", "--no-compile", "--only-binary=:all:", "--target", folder]
        argv = [python, "-m", "pip", "install", *options, *requirements]
        machine.run(argv, timeout=runtimes.INSTALL_TIMEOUT)
        if strip:
            machine.run(["strip", *folder.rglob(strip)])

    return cache.folder(["wheels", python, requirements, strip], install)


def stripped(python, folder):
    """A copy that finds its libraries and modules where the original does."""
    (folder / "bin").mkdir()
    (folder / "lib").symlink_to(python.parents[1] / "lib")
    machine.run(["strip", "-o", folder / "bin" / "unnamed", python])
    return folder / "bin" / "unnamed"


def extension(*flags):
    return workloads.build("python_probe.c", flags=["-shared", "-fPIC", *flags], name="libprobe.so")


def shared_build(library):
    rpath = f"-Wl,-rpath,{library.parent}"
    return workloads.build("python_main.c", libraries=[library], flags=[rpath], name="embedder")


def python_frames(stack):
    return interpreters.frames_of(stack, "python")


def run_script(client, python, script, *arguments, watch=True, env=(), between=None):
    argv = [python, SCRIPTS / script, extension(), *arguments]
    probe, env = uprobe(extension(), "python_probe"), {**ENVIRONMENT, **dict(env)}
    return interpreters.run_reporting(client, argv, probe, env, watch, between)


def assert_equal_to_traceback(results):
    interpreters.assert_equal_to_reports(results, "python")


def assert_passes_alternate(stack):
    order = [name for name in stack.functions if name and name.endswith(("descend", "_relay"))]
    assert [name.rpartition(".")[2] for name in order] == ["descend", "python_relay"] * 60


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
    stacks = interpreters.sample(client, [python, SCRIPTS / "busy.py"], count, ENVIRONMENT)
    complete = interpreters.assert_complete_and_named(stacks, "python")
    for stack in complete:
        assert_sample_in_order(stack)
    assert all(name and file for stack in complete for name, file, _ in python_frames(stack))
