#!/usr/bin/python3
"""What a sampled JVM costs the daemon in memory: hotspot.py [VERSION...], from conda-forge."""

import contextlib
import sys
import tempfile
import threading
from pathlib import Path

import rig
from harness.cgroups import Cgroup
from harness.client import Client
from harness.probes import perf_event
from hotspot_support import check_javac, check_server, jdk

MOST_MIB = 10


def sizes_of(daemon):
    """Its and its workers' memory in MiB, and the parts that hold native names and tables."""
    total, gauges = rig.memory_with_workers(daemon.pid), daemon.status()["gauges"]
    return [size / 2**20 for size in (total, gauges["symbol_bytes"], gauges["full_table_bytes"])]


@contextlib.contextmanager
def watch_memory(daemon):
    """Gives a list of sizes that grows until the block ends."""
    sizes, done = [sizes_of(daemon)], threading.Event()

    def run():
        while not done.wait(0.2):
            sizes.append(sizes_of(daemon))

    threading.Thread(target=run).start()
    try:
        yield sizes
    finally:
        done.set()


def measure(title, check):
    """The most that its memory grows while `check(client, cgroup)` runs."""
    with rig.daemon() as daemon, contextlib.closing(Client()) as client, Cgroup() as cgroup:
        client.connect(daemon.socket)
        client.load(perf_event())  # for that the daemon briefly holds the kernel's BTF
        with watch_memory(daemon) as sizes:
            check(client, cgroup)
        held = client.counters()["new_stacks"]
    total, names, tables = (max(column) - column[0] for column in zip(*sizes))
    print(f"{title}: {total:.1f} MiB for {held} distinct stacks")
    print(f"  of that, native names {names:.1f} MiB and native tables {tables:.1f} MiB")
    return total


def measure_version(version):
    java = jdk(version)
    with tempfile.TemporaryDirectory() as folder:
        javac = measure(
            f"javac {version}", lambda *rest: check_javac(*rest, java, Path(folder), "java/util")
        )
    server = measure(f"server {version}", lambda *rest: check_server(*rest, java, 10_000))
    return max(javac, server)


rig.isolate()
sys.exit(max(map(measure_version, sys.argv[1:] or ["11", "17", "21", "25"])) > MOST_MIB)
