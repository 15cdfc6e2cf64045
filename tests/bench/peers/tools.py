"""The profilers, each in cgroups of its own and with its default settings but for the frequency.

A tool samples only the `target` cgroup. OpenTelemetry's profiler and lightswitch must have been
given an option for that, as docs/performance.md says. A stock build refuses the option and exits
before it loads anything.
"""

import collections
import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from harness import machine
from harness.cgroups import Cgroup
from harness.processes import Process

from . import accounts, profiles
from .sink import Sink


class Tool(contextlib.ExitStack):
    """start() begins a profile. finish() ends it, and gives its samples by their depth."""

    def __init__(self, program, target, frequency):
        super().__init__()
        self.program, self.target, self.frequency = program, target, frequency
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="stackd-")))
        self.callback(machine.unmount_below, self.folder)
        self.log = self.folder / "log"
        self.cgroups = [self.enter_context(Cgroup())]
        self.processes = []

    def launch(self, *argv, output=None):
        """In the last of the cgroups. `launched` is when."""
        # Nothing in the caller's environment may configure a tool.
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder)}
        with self.log.open("a") as log:
            options = {"stdout": output or log, "stderr": log, "env": env, "cwd": self.folder}
            process = self.enter_context(Process(argv, cgroup=self.cgroups[-1], **options))
        self.processes.append(process)
        self.launched = time.monotonic()
        process.release()
        return process

    def check(self):
        for process in self.processes:
            assert process.poll() is None, f"{self.name} has ended:\n{self.log.read_text()}"

    def wait_for(self, condition, pause=0.002):
        deadline = time.monotonic() + machine.TIMEOUT
        while not (result := condition()):
            self.check()
            assert time.monotonic() < deadline, f"{self.name} is stuck:\n{self.log.read_text()}"
            time.sleep(pause)
        return result

    def interrupt(self):
        self.check()
        process = self.processes.pop()
        process.send_signal(signal.SIGINT)
        assert process.wait(4 * machine.TIMEOUT) in (0, -signal.SIGINT), self.log.read_text()

    def time_used(self):
        self.check()
        return accounts.time_used(self.cgroups)

    def is_sampling(self):
        return self.time_used().samples > 0

    def has_caught_up(self):
        return True

    def memory(self):
        """With every BPF map, but without the process of stackd's client."""
        return accounts.memory(self.cgroups[:1], self.cgroups)


class Stackd(Tool):
    name = "stackd"

    def _start_daemon(self):
        self.socket = self.folder / "socket"
        self.launch(self.program, "--socket", self.socket, "--pin-dir", self.folder / "pins")
        with socket.socket(socket.AF_UNIX) as probe:
            self.wait_for(lambda: probe.connect_ex(str(self.socket)) == 0)

    def start(self):
        self._start_daemon()
        self.cgroups.append(self.enter_context(Cgroup()))
        options = ["--socket", self.socket, "--cgroup", self.target.path, "-o", "profile.pb.gz"]
        self.launch(machine.BIN / "stackctl", "profile", "--frequency", self.frequency, *options)

    def finish(self):
        self.interrupt()
        return profiles.pprof((self.folder / "profile.pb.gz").read_bytes())

    def seconds_to_first_stack(self):
        """Until a client, started after the daemon, has a stack that is complete and has names."""
        self._start_daemon()
        argv = [machine.BIN / "bench_first", self.socket, self.target.path, self.frequency]
        return float(machine.run(argv).stdout) - self.launched


class OpenTelemetry(Tool):
    name = "OpenTelemetry"

    def start(self, *options):
        self.sink = Sink()
        self._exports = self._samples = 0
        self.launch(
            self.program,
            f"-cgroup={self.target.path}",
            f"-collection-agent={self.sink.address}",
            "-disable-tls",
            f"-samples-per-second={self.frequency}",
            *options,
        )

    def has_caught_up(self):
        """Whether a new export has nearly all samples since the one before.

        It reports none of a process until it has read that one's files, which takes a while.
        """
        if self._exports == len(self.sink.requests):
            return False
        before, self._samples = self._samples, self.time_used().samples
        self._exports = len(self.sink.requests)
        return profiles.otlp(self.sink.requests[-1][1]).total() >= 0.9 * (self._samples - before)

    def finish(self):
        """It drops the samples since its last export."""
        self.interrupt()
        return sum((profiles.otlp(it) for _, it in self.sink.requests), collections.Counter())

    def seconds_to_first_stack(self):
        """It would export only every 5 s, which says nothing of when it has a trace."""
        self.start("-reporter-interval=10ms")
        arrived, _ = self.wait_for(lambda: self.sink.requests)[0]
        return arrived - self.launched


class Lightswitch(Tool):
    name = "lightswitch"

    def start(self):
        # It takes only primes.
        prime = max(n for n in range(self.frequency + 1) if all(n % it for it in range(2, n)))
        self.launch(
            self.program,
            f"--cgroup={self.target.path}",
            f"--sample-freq={prime}",
            f"--cache-dir-base={self.folder}",
            "--sender=local-disk",
            "--profile-format=pprof",
            "--profile-name=profile.pb",
        )

    def finish(self):
        self.interrupt()
        return profiles.pprof((self.folder / "profile.pb").read_bytes())


class Perf(Tool):
    """It only copies stacks while it records, so unwinding them afterwards is counted too."""

    name = "perf"

    def start(self):
        """Before any short process is there: perf 6.1 spins once one that it was given exits."""
        pids = ",".join((self.target.path / "cgroup.procs").read_text().split())
        options = "--event=cpu-clock --call-graph=dwarf --no-buildid-cache --no-bpf-event".split()
        self.launch(self.program, "record", *options, f"--freq={self.frequency}", f"--pid={pids}")
        self.wait_for(self.is_sampling, pause=0.1)

    def is_sampling(self):
        return any(it.stat().st_size for it in self.folder.glob("perf.data"))

    def finish(self):
        self.interrupt()
        options = ["--input=perf.data", "--no-inline", "--fields=ip,sym"]
        self.launch(self.program, "script", *options, output=subprocess.PIPE)
        return profiles.perf_script(self.processes.pop().run().decode(errors="replace"))
