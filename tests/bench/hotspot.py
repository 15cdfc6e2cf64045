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
from hotspot_support import check_javac, check_server, conda_forges

MOST_MIB = 10


@contextlib.contextmanager
def watch_memory(pid):
    """Gives a list of sizes that grows until the block ends."""
    sizes, done = [rig.own_memory(pid)], threading.Event()

    def run():
        while not done.wait(0.05):
            sizes.append(rig.own_memory(pid))

    threading.Thread(target=run).start()
    try:
        yield sizes
    finally:
        done.set()


def measure(check):
    """The most that the daemon's own memory grows while `check(client, cgroup)` runs, in MiB."""
    with rig.daemon() as daemon, contextlib.closing(Client()) as client, Cgroup() as cgroup:
        client.connect(daemon.socket)
        with watch_memory(daemon.pid) as sizes:
            check(client, cgroup)
    return (max(sizes) - sizes[0]) / 2**20


def measure_version(version):
    java = conda_forges(version)
    with tempfile.TemporaryDirectory() as folder:
        javac = measure(lambda *rest: check_javac(*rest, java, Path(folder)))
    server = measure(lambda *rest: check_server(*rest, java, 10_000))
    print(f"JDK {version}: {javac:.1f} MiB for javac, {server:.1f} MiB for the server")
    return max(javac, server)


rig.isolate()
sys.exit(max(map(measure_version, sys.argv[1:] or ["11", "17", "21", "25"])) > MOST_MIB)
