"""Runs `stackctl dump`, for the test_dump*.py files."""

import subprocess
from pathlib import Path

import stackctl_support as stackctl
from harness import machine, workloads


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
