"""Runs `stackctl dump`, for the test_dump*.py files."""

import contextlib
import subprocess
from pathlib import Path

import go_support
import stackctl_support as stackctl
from harness import cache, machine, workloads
from hotspot_support import COMMON, debians
from python_support import wheels

HUNG = workloads.SOURCES / "hung"
READS = {"x86_64": ("0", "19"), "aarch64": ("63", "65")}[machine.ARCHITECTURE]  # read and readv


def dump(daemon, *arguments, **options):
    """The threads, in the shape that harness.gdb compares."""
    result = stackctl.run("dump", "--socket", daemon.socket, "-f", "json", *arguments, **options)
    return stackctl.parse(result.stdout)


def by_name(threads):
    return {thread.name: thread for thread in threads}


def user_functions(thread):
    return [frame.function for frame in thread.frames if frame.kind != "kernel"]


def stuck_program():
    return workloads.build("stuck_threads.c", flags=["-pthread", "-Wl,-z,now"])


def start_stuck(spawn, *arguments, wrapper=(), **options):
    """Returns once every thread is where it will stay."""
    argv = [*wrapper, stuck_program(), *arguments]
    process = spawn(argv, held=False, stdout=subprocess.PIPE, text=True, **options)
    assert process.stdout.readline() == "ready\n"
    watcher = Path(f"/proc/{process.pid}/task/{process.stdout.readline().strip()}")
    machine.wait_until(lambda: wrapper or not watcher.exists(), "the watcher's end")
    return process


def thread_ids(pid):
    return sorted(int(task.name) for task in Path(f"/proc/{pid}/task").iterdir())


def start_hung(spawn, argv):
    """Gives the process, the thread that waits for its input, and the words that it has printed."""
    process = spawn(argv, held=False, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    report = process.stdout.readline().split()

    def reader():
        for task in Path(f"/proc/{process.pid}/task").iterdir():
            with contextlib.suppress(OSError):
                number, descriptor, *_ = (task / "syscall").read_text().split() + ["", ""]
                if number in READS and (task / "fd" / str(int(descriptor, 0))).samefile(
                    task / "fd/0"
                ):
                    return int(task.name)

    machine.wait_until(reader, "a thread to read its input")
    return process, reader(), report


def hung_go(name, version="debian", flags=()):
    go = go_support.toolchain(version)

    def compile_into(folder):
        env = {
            "GOCACHE": str(machine.BUILD / "go-cache"),
            "GOPATH": str(folder),
            "CGO_ENABLED": "0",
        }
        workloads.run_compiler([go, "build", *flags, "-o", folder / "hung", HUNG / name], env=env)

    return cache.folder([cache.identity(HUNG / name), version, *flags], compile_into) / "hung"


def hung_java(count):
    command = [debians("javac"), "-J-XX:TieredStopAtLevel=1", HUNG / "Hung.java"]
    key = [cache.identity(path) for path in (command[0], command[-1])]
    classes = cache.folder(key, lambda draft: workloads.run_compiler([*command, "-d", draft]))
    return [debians("java"), *COMMON, "-Xss256k", "-cp", classes, "Hung", count]


def py_spy():
    return wheels("/usr/bin/python3", "py-spy==0.4.1") / "bin" / "py-spy"
