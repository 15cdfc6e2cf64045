"""Runs stackctl for the test_stackctl_*.py files.

With any target but --pid, a uprobe is set in every process that maps its file. So these tests
probe only their own programs and their own copy of libc.
"""

import contextlib
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

from harness import machine, workloads
from harness.daemon import Daemon

STACKCTL = machine.BIN / "stackctl"


def module_daemon(request):
    """The body of a fixture for tests that can share a daemon, and so save its start."""
    if machine.GUEST == "arm64":
        yield request.getfixturevalue("guests_daemons")(False)
        return
    with tempfile.TemporaryDirectory(prefix="stackd-") as folder:
        with contextlib.closing(Daemon(Path(folder))) as daemon:
            yield daemon.start()


def target(**options):
    return workloads.build("stackctl_target.c", **options)


def instructions(program, function):
    """The addresses of a function's instructions, according to objdump."""
    listing = machine.run(["objdump", f"--disassemble={function}", "--no-show-raw-insn", program])
    return [int(address, 16) for address in re.findall(r"^ +(\w+):\t", listing.stdout, re.M)]


def run(*arguments, status=0, wrapper=(), program=STACKCTL, env=None, **options):
    env = {**os.environ, **(env or {})}
    result = machine.run([*wrapper, program, *arguments], check=False, env=env, **options)
    assert result.returncode == status, result.stderr
    return result


def parse(text):
    """JSON lines as objects, in the shape that harness.gdb compares."""
    lines = text.splitlines()
    return [json.loads(line, object_hook=lambda item: SimpleNamespace(**item)) for line in lines]


def trace(daemon, probe, *arguments, **options):
    """The events of a trace in which no call fails and nothing is lost."""
    result = run("trace", probe, "--socket", daemon.socket, "-f", "json", *arguments, **options)
    summary = result.stderr.splitlines()[-1]
    assert summary.count(" 0 lost") == 2 and summary.endswith("; 0 calls failed"), result.stderr
    return parse(result.stdout)


def totals(daemon, command, folder, *arguments, **options):
    """The totals of profile, offcpu or alloc, and the CompletedProcess. Nothing may be lost."""
    out = folder / "totals.json"
    result = run(command, "--socket", daemon.socket, "-o", out, *arguments, **options)
    assert result.stderr.splitlines()[-1].count(" 0 lost") == 2, result.stderr
    return parse(out.read_text()), result


def sum_under(rows, function, column):
    """Of the totals that have `function` in their stack."""
    return sum(getattr(row.values, column) for row in rows if function in functions(row))


def functions(event):
    return [frame.function for frame in event.frames]


class Tracer:
    """A command of stackctl in the background, writing JSON to files in `folder`."""

    def __init__(self, spawn, folder, *arguments, command="trace", wrapper=(), **options):
        self._out, self._err = folder / "events.json", folder / "messages"
        argv = [*wrapper, STACKCTL, command, "-o", self._out, *arguments]
        with self._err.open("w") as err:
            self.process = spawn(argv, held=False, stderr=err, stdout=subprocess.PIPE, **options)

    @property
    def messages(self):
        return self._err.read_text()

    @property
    def events(self):
        return parse(self._out.read_text().rpartition("\n")[0])

    def wait_ready(self):
        machine.wait_until(
            lambda: "Ctrl-C" in self.messages or self.process.poll() is not None, "stackctl"
        )
        assert "Ctrl-C" in self.messages, self.messages
        return self

    def finish(self, signal=None, status=0):
        if signal:
            self.process.send_signal(signal)
        assert self.process.wait(machine.TIMEOUT) == status, self.messages
        return self.events
