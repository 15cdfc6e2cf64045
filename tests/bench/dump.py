#!/usr/bin/python3
"""How long `stackctl dump` takes beside eu-stack, gdb, py-spy and jstack, with the daemon running.

usage: tests/bench/dump.py

Each tool dumps the same hung process, of 10 and of 1,000 threads. They take turns, and the median
counts. The target is half the time of the fastest other tool that knows the process's language.
"""

import contextlib
import statistics
import subprocess
import sys
import time
from pathlib import Path

import rig

from dump_support import HUNG, hung_java, py_spy, start_hung, start_stuck
from harness import machine
from harness.processes import Process
from hotspot_support import debians

ROUNDS = 7
TARGET = 0.5
GDB = ["gdb", "-batch", "-nx", "-iex", "set debuginfod enabled off", "-ex", "thread apply all bt"]


def start(language, spawn, threads):
    """Gives the pid, and the other tools' commands without it."""
    if language == "C":
        process = start_stuck(spawn, "many", threads - 2)
        return process.pid, {"eu-stack": ["eu-stack", "-p"], "gdb": [*GDB, "-p"]}
    if language == "Python":
        process, _, _ = start_hung(spawn, ["/usr/bin/python3", HUNG / "hung.py", threads - 1])
        tools = {"py-spy": [py_spy(), "dump", "--pid"], "eu-stack": ["eu-stack", "-p"]}
        return process.pid, tools
    process, _, _ = start_hung(spawn, hung_java(threads - 1))
    return process.pid, {"jstack": [debians("jstack")]}


def seconds(argv):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    began = time.perf_counter()
    subprocess.run([str(word) for word in argv], check=True, **quiet)
    return time.perf_counter() - began


def compare(daemon, language, threads):
    """Prints a row, and returns whether it meets the target."""
    with contextlib.ExitStack() as stack:
        pid, tools = start(
            language, lambda *argv, **more: stack.enter_context(Process(*argv, **more)), threads
        )
        tools["dump"] = [machine.BIN / "stackctl", "dump", "--socket", daemon.socket]
        rounds = [{name: seconds([*it, pid]) for name, it in tools.items()} for _ in range(ROUNDS)]
        Path(f"/tmp/.java_pid{pid}").unlink(missing_ok=True)
    medians = {name: statistics.median(each[name] for each in rounds) for name in tools}
    ratio = medians["dump"] / min(value for name, value in medians.items() if name != "dump")
    times = ", ".join(f"{name} {1000 * value:.0f} ms" for name, value in medians.items())
    first = 1000 * rounds[0]["dump"]
    print(f"{language}, {threads} threads: {times} ({first:.0f} at first): {ratio:.2f}", flush=True)
    return ratio <= TARGET


def main():
    rig.isolate()
    with rig.daemon() as daemon:
        cases = [(language, count) for language in ("C", "Python", "Java") for count in (10, 1000)]
        return not all([compare(daemon, *case) for case in cases])


if __name__ == "__main__":
    sys.exit(main())
