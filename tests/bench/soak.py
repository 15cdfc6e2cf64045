#!/usr/bin/python3
"""soak.py [SECONDS]: short processes, clients that come and go, and a daemon that is killed.

The daemon is killed in the first half. The second half shows whether its memory and descriptors
stay flat. One client is stopped in each half. Every id that any client got is checked.
"""

import collections
import contextlib
import errno
import signal
import statistics
import sys
import time

import rig
from harness import probes, workloads
from harness.client import Client, ClientError
from harness.processes import Process

PROCESSES_A_SECOND = 50000 / 600
CLIENTS = 32
KILLS = 20
VARIANTS = 4
CLIENT_SECONDS = 30
GROWTH = 1.1


class Soak:
    def __init__(self, daemon, parents):
        self.daemon = daemon
        self.parents = parents
        self.clients = collections.deque()
        self.tally = collections.Counter()

    def connect(self, **options):
        """Every other client watches, so that both the fast and the deferred path are taken."""
        number = self.tally["clients"]
        self.tally["clients"] += 1
        parent = self.parents[number % VARIANTS]
        client = Client()
        client.connect(self.daemon.socket, **options)
        client.follow(parent.pid)
        if number % 2 and parent.poll() is None:
            client.watch(parent.pid)
        client.attach(probes.syscall("getpgid"))
        return client

    def check(self, stack, argument):
        """A stack may be cut short or lack names, but it says so, and what it has is right."""
        variant, depth = divmod(argument, 100)
        expected = ["getpgid", *[f"descend_{variant}"] * depth, "main"]
        found = stack.functions[: len(expected)]
        if stack.end == "complete" and found == expected and len(stack.frames) == depth + 5:
            return "whole"
        assert all(name in (None, right) for name, right in zip(found, expected)), str(stack)
        assert stack.end != "complete" or len(stack.frames) == depth + 5, str(stack)
        return "unnamed" if stack.end == "complete" else stack.end

    def retire(self, client):
        client.detach()
        lost = set()
        for loss in client.drain().losses:
            lost.update(range(loss["first_id"], loss["first_id"] + loss["count"]))
        for call in client.calls():
            if call.result < 0:
                self.tally[errno.errorcode[-call.result]] += 1
                continue
            try:
                self.tally[self.check(client.lookup(call.result), call.argument)] += 1
            except ClientError as error:
                assert error.errno == errno.ENOENT and call.result in lost, (call, error)
                self.tally["reported_lost"] += 1
        client.close()

    def run_half(self, seconds, kills):
        """Returns samples of the daemon's memory and descriptors."""
        stopped = self.connect(max_stacks=500)
        stopped.process.send_signal(signal.SIGSTOP)
        start, samples, killed = time.monotonic(), [], 0
        while (elapsed := time.monotonic() - start) < seconds or killed < kills:
            if killed < kills * elapsed / seconds - 0.5 and killed < kills:
                self.daemon.restart(kill=True)
                killed += 1
            while len(self.clients) < CLIENTS - 1:
                self.clients.append(self.connect())
            samples.append((rig.own_memory(self.daemon.pid), rig.descriptors(self.daemon.pid)))
            self.retire(self.clients.popleft())
            time.sleep(max(0, start + len(samples) * CLIENT_SECONDS / CLIENTS - time.monotonic()))
        stopped.process.send_signal(signal.SIGCONT)
        self.retire(stopped)
        self.tally["kills"] += killed
        return samples


def main():
    rig.isolate()
    seconds = int(sys.argv[1]) if len(sys.argv) > 1 else 600
    programs = [workloads.build("churn.c", flags=[f"-DVARIANT={n}"]) for n in range(VARIANTS)]
    each = round(PROCESSES_A_SECOND * seconds / VARIANTS)
    period = int(1e6 * seconds / each)
    with contextlib.ExitStack() as stack:
        daemon = stack.enter_context(rig.daemon())
        parents = [stack.enter_context(Process([p, each, period], held=False)) for p in programs]
        soak = Soak(daemon, parents)
        soak.run_half(seconds / 2, KILLS)
        samples = soak.run_half(seconds / 2, 0)
        for parent in parents:
            assert parent.wait() == 0
        while soak.clients:
            soak.retire(soak.clients.popleft())

    print(f"{each * VARIANTS} processes;", ", ".join(f"{n} {k}" for k, n in soak.tally.items()))
    fifth, flat = len(samples) // 5, True
    for index, (name, unit) in enumerate([("MiB", 2**20), ("descriptors", 1)]):
        early, late = (
            statistics.median(sample[index] for sample in part) / unit
            for part in (samples[fifth : 2 * fifth], samples[-fifth:])
        )
        print(f"{name}: {early:.1f} in the second fifth of the last half, {late:.1f} in its last")
        flat &= late <= GROWTH * early
    return 0 if flat and soak.tally["whole"] else 1


sys.exit(main())
