"""`stackctl dump` of hung programs equals what their runtimes, py-spy and jstack say.

Each program of tests/workloads/hung prints its backtrace as FUNCTION:LINE, and waits on that line.
"""

import json
import re
from pathlib import Path

import pytest

import beam_support
import dotnet_support
from dump_support import HUNG, dump, hung_go, hung_java, py_spy, start_hung
from harness import cache, machine, workloads
from hotspot_support import debians

RUNTIMES = ["*"]
PYTHON = "/usr/bin/python3"


def erlang_program():
    root, source = beam_support.DEBIAN, HUNG / "hung.erl"
    command = [root / "bin/erlc", "-o"]
    code = cache.folder([cache.identity(source)], lambda it: machine.run([*command, it, source]))
    return [root / "bin/erl", *beam_support.FEW_THREADS, "-noinput", "-pa", code, "-s", "hung"]


PROGRAMS = {
    "python": lambda: [PYTHON, HUNG / "hung.py", 3],
    "ruby": lambda: [workloads.tool("ruby"), "--disable-gems", HUNG / "hung.rb"],
    "perl": lambda: [workloads.tool("perl"), HUNG / "hung.pl"],
    "php": lambda: [workloads.tool("php"), "-n", HUNG / "hung.php"],
    "js": lambda: [workloads.tool("node"), HUNG / "hung.js"],
    "java": lambda: hung_java(3),
    "go": lambda: [hung_go("hung.go")],
    "beam": erlang_program,
    "lua": lambda: [workloads.tool("luajit"), HUNG / "hung.lua"],
}

# With the interpreters' shared code and HotSpot's, these cover each way of reading memory.
IN_GUESTS = {"python", "java"}


def own_frames(threads, tid, kind):
    [thread] = [thread for thread in threads if thread.tid == tid]
    assert thread.end == "complete"
    return [frame for frame in thread.frames if frame.kind == kind]


def marked(kind):
    return pytest.param(kind, marks=[pytest.mark.every_kernel] * (kind in IN_GUESTS))


@pytest.mark.parametrize("kind", map(marked, PROGRAMS))
def test_the_waiting_thread_equals_its_own_backtrace(daemon, spawn, kind):
    process, tid, report = start_hung(spawn, PROGRAMS[kind]())
    threads = dump(daemon, process.pid, "--lines")

    frames = own_frames(threads, tid, kind)
    frames = [it for it in frames if Path(it.file or "").stem.lower() == "hung"]
    frames = [it for it in frames if "sysread" not in it.function]  # Ruby's, at its caller's line
    expected = [place.rsplit(":", 1) for place in report]
    assert [frame.line for frame in frames] == [int(line) for _, line in expected]
    for frame, (function, _) in zip(frames, expected):
        assert function in frame.function
    assert {thread.end for thread in threads} == {"complete"}


@pytest.mark.installs
def test_dotnet(daemon, spawn):
    def fill(folder):
        command = dotnet_support.compiler(8, folder / "hung.dll", sources=[HUNG / "Hung.cs"])
        machine.run(command, env=dotnet_support.ENVIRONMENT)
        options = {"runtimeOptions": {"framework": dotnet_support.FRAMEWORK}}
        (folder / "hung.runtimeconfig.json").write_text(json.dumps(options))

    program = cache.folder([cache.identity(HUNG / "Hung.cs")], fill) / "hung.dll"
    process, tid, report = start_hung(spawn, [dotnet_support.root(8) / "dotnet", program])

    names = [frame.function for frame in own_frames(dump(daemon, process.pid), tid, "dotnet")]
    assert re.findall(r"\bHung[.:]+(\w+)", " ".join(names)) == report


def test_python_equals_py_spy(daemon, spawn):
    process, _, _ = start_hung(spawn, [PYTHON, HUNG / "hung.py", 6])
    threads = dump(daemon, "--no-children", process.pid)
    listed = json.loads(machine.run([py_spy(), "dump", "--json", "--pid", process.pid]).stdout)

    expected = [
        [(it["name"], it["filename"], it["line"]) for it in each["frames"]] for each in listed
    ]
    found = [
        [
            (it.function.split(".")[-1], it.file, it.line)
            for it in thread.frames
            if it.kind == "python"
        ]
        for thread in threads
    ]
    assert sorted(found) == sorted(expected) and len(found) == 7


def test_java_equals_jstack(daemon, spawn):
    process, _, _ = start_hung(spawn, hung_java(6))
    threads = dump(daemon, "--lines", process.pid)
    text = machine.run([debians("jstack"), process.pid]).stdout
    Path(f"/tmp/.java_pid{process.pid}").unlink()

    compared = 0
    for nid, frames in re.findall(r"nid=(\w+) .*\n((?:[ \t].*\n)+)", text):
        expected = re.findall(r"\tat ([^(]+)\(.*?(?::(\d+))?\)", frames)
        if expected:
            found = own_frames(threads, int(nid, 0), "java")
            assert [(it.function, str(it.line or "")) for it in found] == expected
            compared += 1
    assert compared > 7
