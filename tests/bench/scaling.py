#!/usr/bin/python3
"""How the daemon's time and memory grow from 500 to 5,000 live processes, all of them indexed."""

import contextlib
import subprocess
import sys

import rig
from harness import workloads
from harness.client import Client
from harness.processes import Process

COUNTS = (500, 5000)
# Ten times the processes may cost this many times as much.
MOST = 15


def measure(count):
    """The daemon's CPU seconds and bytes for indexing `count` processes that were there before."""
    program = workloads.build("crowd.c")
    with contextlib.ExitStack() as stack:
        first, crowd = (
            stack.enter_context(Process([program, size], held=False, stdout=subprocess.PIPE))
            for size in (0, count)
        )
        first.stdout.readline()
        crowd.stdout.readline()
        daemon = stack.enter_context(rig.daemon())
        client = stack.enter_context(contextlib.closing(Client()))
        client.connect(daemon.socket)
        client.watch(first.pid)  # so that the tables are built already

        cpu, memory = rig.cpu_seconds(daemon.pid), rig.own_memory(daemon.pid)
        client.watch(crowd.pid)
        cpu, memory = rig.cpu_seconds(daemon.pid) - cpu, rig.own_memory(daemon.pid) - memory
        assert daemon.status()["gauges"]["processes_indexed"] == count + 2
        print(f"{count:9} {cpu:6.2f} {memory / 2**20:6.1f} {rig.descriptors(daemon.pid):11}")
        return cpu, memory


def main():
    rig.isolate()
    print("processes  cpu_s    MiB descriptors")
    few, many = map(measure, COUNTS)
    cpu, memory = (large / small for small, large in zip(few, many))
    print(f"ten times the processes: {cpu:.1f} times the time, {memory:.1f} times the memory")
    return 0 if max(cpu, memory) <= MOST else 1


sys.exit(main())
