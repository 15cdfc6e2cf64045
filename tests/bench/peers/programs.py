"""What is profiled: programs that stay busy until they are killed, all on one CPU."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import go_support
import hotspot_support
import js_support
from harness import cache, machine, workloads
from harness.cgroups import Cgroup
from harness.processes import Process

HERE = Path(__file__).resolve().parent
MIXED = ["node server", "java", "python", "go", "clang"]


def _go():
    def build(folder):
        env = {"GOCACHE": str(machine.BUILD / "go-cache"), "CGO_ENABLED": "0", "HOME": str(folder)}
        machine.run([go_support.DEBIAN, "build", "-o", folder / "busy", HERE / "busy.go"], env=env)

    return cache.folder([cache.identity(HERE / "busy.go")], build) / "busy"


def _clang(copies):
    compile_ = [workloads.tool("clang++"), "-O2", f"-DCOPIES={copies}", "-S", "-o", "/dev/null"]
    return ["sh", "-c", 'while "$@"; do :; done', "again", *compile_, HERE / "templates.cc"]


def _node(name):
    return [workloads.tool("node"), *js_support.PROGRAMS[name][0]]


def _java():
    java = hotspot_support.debians("java")
    return [java, *hotspot_support.COMMON, "-cp", hotspot_support.classes(), "Server"]


def _stops(process):
    process.wait_stopped()


def _prints(process):
    assert process.stdout.readline(), f"{process.args} did not start"


# The command, and how the program shows that it has started.
PROGRAMS = {
    "native": (lambda: _clang(200), None),  # one compilation that outlasts the measurement
    "clang": (lambda: _clang(1), None),
    "python": (lambda: [sys.executable, workloads.SOURCES / "python/busy.py"], _stops),
    "java": (_java, _prints),
    "node": (lambda: _node("compiler"), _stops),
    "node server": (lambda: _node("server"), _stops),
    "go": (lambda: [_go()], None),
}


def freeze(cgroup):
    (cgroup.path / "cgroup.freeze").write_text("1")


def release(cgroup):
    (cgroup.path / "cgroup.freeze").write_text("0")


@contextlib.contextmanager
def started(names):
    """Gives their cgroup, frozen until release(). No compiler has been started yet."""
    one_cpu = ["taskset", "--cpu-list", max(os.sched_getaffinity(0))]
    with contextlib.ExitStack() as stack:
        cgroup = stack.enter_context(Cgroup())
        processes = []
        for name in names:
            command, wait = PROGRAMS[name]
            process = Process([*one_cpu, *command()], cgroup=cgroup, stdout=subprocess.PIPE)
            processes.append(stack.enter_context(process))
            if wait:
                process.release()
                wait(process)
                # It would slow the start of the others.
                process.send_signal(signal.SIGSTOP)
        freeze(cgroup)
        for process in processes:
            process.release()
        yield cgroup
        assert all(it.poll() is None for it in processes), "a program ended early"
