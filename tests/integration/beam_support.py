"""Checks that any BEAM must pass. Expected frames are what its own `current_stacktrace` says."""

import functools
import re
import shutil
from pathlib import Path

from harness import cache, interpreters, machine, workloads
from harness.probes import uprobe

DEBIAN = Path("/usr/lib/erlang")
SOURCES = workloads.SOURCES / "beam"
SCENES = ["calls", "funs", "exceptions", "nifs", "recursion", "processes", "traced"]
COMPILING_SCENES = ["names", "reloads", "old_code"]
FEW_THREADS = ["+S", "1", "+SDcpu", "1", "+SDio", "1", "+sbwt", "none"]
FEW_THREADS += ["+sbwtdcpu", "none", "+sbwtdio", "none"]
FRAME_POINTERS = ["+JPperf", "map", "-remove_perf_map"]
BETWEEN_PROCESSES = {"erts_schedule", "erts_check_io", "erts_continue_exit_process"}
BETWEEN_PROCESSES |= {"erts_alloc_handle_delayed_dealloc", "handle_aux_work", "erts_psd_get"}
BETWEEN_PROCESSES |= {"copy_in_registers", "copy_out_registers", "erts_do_exit_process"}


def emulator(root):
    return next(root.glob("erts-*/bin/beam.smp"))


def library(root):
    flags = ["-shared", "-fPIC", f"-I{root}/usr/include"]
    return workloads.build("beam/probe.c", flags=flags, name="probe.so")


def modules(root):
    sources = sorted(SOURCES.glob("*.erl"))
    key = [root, sources, [cache.identity(path) for path in sources]]
    return cache.folder(key, lambda it: machine.run([root / "bin/erlc", "-o", it, *sources]))


def environment(root):
    """What the script `erl` sets, and the NIFs. BINDIR has the emulator."""
    places = {"ROOTDIR": root, "BINDIR": emulator(root).parent}
    places["PROBE_LIBRARY"] = library(root).with_suffix("")
    names = {"EMU": "beam", "PROGNAME": "erl", "ERL_CRASH_DUMP_SECONDS": "0"}
    return {**names, **{key: str(path) for key, path in places.items()}}


def with_emulator(root, folder, change):
    """The environment for a copy of the emulator, to which `change(path)` has been done."""
    for program in emulator(root).parent.iterdir():
        if program != emulator(root):
            (folder / program.name).symlink_to(program)
    change(Path(shutil.copy(emulator(root), folder)))
    return {**environment(root), "BINDIR": str(folder)}


def command(root, *start, flags=()):
    options = ["-noinput", "-mode", "minimal", "-boot", "no_dot_erlang", "-pa", modules(root)]
    return [emulator(root).with_name("erlexec"), *FEW_THREADS, *flags, *options, "-s", *start]


def elixir(root, program, script):
    """The command and the environment that run a script."""
    argv = [program, "-pa", modules(root), "--erl", " ".join(FEW_THREADS), SOURCES / script]
    return argv, {**environment(root), "LANG": "C.UTF-8", "PATH": f"{root}/bin:/usr/bin"}


def beam_frames(stack):
    return interpreters.frames_of(stack, "beam")


def run_scenes(client, root, scenes, flags=(), env=None, **options):
    argv = command(root, "scenes", "main", *scenes, flags=flags)
    probe = uprobe(library(root), "beam_probe")
    env = env or environment(root)
    return interpreters.run_reporting(client, argv, probe, env=env, **options)


def assert_equal_to_tracebacks(results):
    interpreters.assert_equal_to_reports(results, "beam")
    for stack, _ in results:
        kinds = "".join(frame.kind[0] for frame in stack.frames)
        assert re.fullmatch("n{3,}b+n{3,}", kinds), stack
        assert stack.functions[:2] == ["beam_probe", "mark"], stack


def check_scenes(client, root, scenes, **options):
    assert_equal_to_tracebacks(run_scenes(client, root, scenes, **options))


def runs_a_process(stack):
    """The others are of a scheduler between two processes, or of the emulator's own threads."""
    is_in_loop = stack.functions[0] == "sched_thread_func"
    return not is_in_loop and not BETWEEN_PROCESSES & set(stack.functions)


@functools.cache
def busy_text():
    """The lines of busy.erl, each with the function that it is in."""
    lines, function = [(None, "")], None
    for line in (SOURCES / "busy.erl").read_text().splitlines():
        start = re.match(r"(\w+)\(", line)
        function = start[1] if start else function
        lines.append((function, line))
    return lines


def follows_the_text(stack):
    """Whether each frame of busy.erl is in its function, and its line calls the frame before."""
    frames = [it for it in beam_frames(stack) if (it[0] or "").startswith("busy:")]
    callee = None
    for name, _, number in frames:
        function, line = busy_text()[number]
        if name[len("busy:") :].partition("/")[0] != function and (callee or number):
            return False
        if callee and not re.search(rf"\s{callee}\(", line):
            return False
        callee = name[len("busy:") :].partition("/")[0]
    return callee in (None, "steps", "loop", "start")
