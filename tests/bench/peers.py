#!/usr/bin/python3
"""stackd beside other profilers. They all sample the same programs at the same time.

  native, python, java, node   time in the kernel for each sample of that program
  mixed                        CPU time and memory for 20 processes in five languages
  growth                       the same for 200, with no target
  start                        from the start to the first stack
  table                        building node's unwind table

Without names it runs them all. A peer that is not given is left out, with the targets that need
it. docs/performance.md has the method, and says how the peers must be confined.
"""

import argparse
import collections
import contextlib
import fcntl
import functools
import socket
import statistics
import struct
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import rig
from harness import machine, workloads
from harness.processes import Process
from peers import accounts, programs
from peers.tools import Lightswitch, OpenTelemetry, Perf, Stackd

MIB = 1 << 20
MEMORY_KINDS = ("anonymous", "files", "bpf")
PATIENCE = 60
STARTS = 5
TABLE_RUNS = 9
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


class Run(NamedTuple):
    """One tool's profile."""

    times: list  # an accounts.Time after the warm-up, and after each second from then on
    ending: float  # CPU seconds from there until the profile is written
    memory: dict
    depths: dict

    @property
    def steady(self):
        return self.times[-1] - self.times[0]

    @property
    def microseconds_per_sample(self):
        """The median second's mean, so that one stall of a virtual CPU does not decide it."""
        seconds = [now - then for then, now in zip(self.times, self.times[1:])]
        return statistics.median(1e6 * it.sampling / it.samples for it in seconds if it.samples)

    @property
    def stacks(self):
        count = self.depths.total()
        frames = sum(depth * samples for depth, samples in self.depths.items())
        return f"{count:6} samples reported, of {frames / max(count, 1):5.1f} frames"


def chosen(options, *kinds):
    paths = {
        Stackd: machine.BIN / "stackd",
        OpenTelemetry: options.opentelemetry,
        Lightswitch: options.lightswitch,
        Perf: options.perf,
    }
    return {kind: paths[kind] for kind in (Stackd, *kinds) if paths[kind]}


def within(what, figure, most):
    print(
        f"  {what}: {figure:.2f} (target: at most {most:.2f}){'' if figure <= most else ' MISSED'}"
    )
    return figure <= most


def beside(what, figures, most, *peers):
    """Whether stackd's figure is at most that share of each of these peers' that has one."""
    met = [
        within(f"{what}, stackd / {peer.name}", figures[Stackd] / figures[peer], most)
        for peer in peers
        if peer in figures
    ]
    return all(met)


def warm_up(tools, seconds):
    for tool in tools:
        tool.wait_for(tool.is_sampling, pause=0.1)
    begun = time.monotonic()
    for tool in tools:
        while not tool.has_caught_up():
            if time.monotonic() > begun + PATIENCE:
                print(f"  {tool.name} has not caught up after {PATIENCE} s, so it is not warm")
                break
            time.sleep(0.1)
    time.sleep(max(0, begun + seconds - time.monotonic()))


def profile(options, names, *peers):
    """A Run for each kind of tool."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(accounts.bpf_statistics())
        with programs.started(names) as target:
            tools = [
                stack.enter_context(kind(path, target, options.frequency))
                for kind, path in chosen(options, *peers).items()
            ]
            for tool in tools:
                tool.start()
            programs.release(target)
            warm_up(tools, options.warm_up)
            readings = [[tool.time_used() for tool in tools]]
            begun = time.monotonic()
            for second in range(1, options.seconds + 1):
                time.sleep(max(0, begun + second - time.monotonic()))
                readings.append([tool.time_used() for tool in tools])
            memories = [tool.memory() for tool in tools]

            # The programs stay, since some tools read from them for the names.
            programs.freeze(target)
            runs = {}
            for tool, times, memory in zip(tools, zip(*readings), memories):
                before = tool.time_used().processes
                depths = tool.finish()
                assert depths, f"{tool.name} reported nothing:\n{tool.log.read_text()}"
                ending = tool.time_used().processes - before
                runs[type(tool)] = Run(times, ending, memory, depths)
                if options.verbose:
                    print(tool.log.read_text(), end="", file=sys.stderr)
            return runs


def sample(name, options):
    peers, most = (
        ([OpenTelemetry, Lightswitch], 1 / 4) if name == "native" else ([OpenTelemetry], 1 / 2)
    )
    runs = profile(options, [name], *peers)
    costs = {kind: run.microseconds_per_sample for kind, run in runs.items()}
    for kind, run in runs.items():
        print(f"  {kind.name:13} {costs[kind]:6.1f} µs; {run.stacks}")
    return beside("time per sample", costs, most, *peers)


def print_costs(runs, options):
    print(f"  {'CPU, ms':13} {'warm-up':>8} {'a second':>8} {'its BPF':>8} {'ending':>8}")
    for kind, run in runs.items():
        rates = (it / options.seconds for it in (run.steady.total, run.steady.bpf))
        columns = (f"{1e3 * it:8.1f}" for it in (run.times[0].total, *rates, run.ending))
        print(f"  {kind.name:13}", *columns, run.stacks)
    print(f"  {'memory, MiB':13}", *(f"{it:>9}" for it in (*MEMORY_KINDS, "all")))
    for kind, run in runs.items():
        parts = collections.Counter()
        for (part, _), size in run.memory.items():
            parts[part] += size
        sizes = [*(parts[it] for it in MEMORY_KINDS), parts.total()]
        print(f"  {kind.name:13}", *(f"{it / MIB:9.1f}" for it in sizes))
        for (part, name), size in run.memory.most_common(30 if options.verbose else 0):
            print(f"    {size / MIB:7.2f} {part} {name}")


def mixed(options):
    runs = profile(options, programs.MIXED * 4, OpenTelemetry, Lightswitch, Perf)
    print_costs(runs, options)
    whole = {kind: run.times[-1].total + run.ending for kind, run in runs.items()}
    steady = {kind: run.steady.total for kind, run in runs.items()}
    memory = {kind: run.memory.total() / MIB for kind, run in runs.items()}
    met = [
        beside("CPU in all", whole, 1 / 3, OpenTelemetry, Lightswitch, Perf),
        beside("CPU once warm", steady, 1 / 3, OpenTelemetry, Lightswitch),
        beside("memory", memory, 1 / 5, OpenTelemetry),
        within("memory, MiB", memory[Stackd], 50),
    ]
    return all(met)


def growth(options):
    print_costs(profile(options, programs.MIXED * 40, OpenTelemetry, Lightswitch), options)
    return True


def start(options):
    seconds = collections.defaultdict(list)
    with programs.started(["python"]) as target:
        programs.release(target)
        for _ in range(STARTS):
            for kind, path in chosen(options, OpenTelemetry).items():
                with kind(path, target, options.frequency) as tool:
                    seconds[kind].append(tool.seconds_to_first_stack())
    medians = {kind: statistics.median(runs) for kind, runs in seconds.items()}
    for kind, runs in seconds.items():
        print(f"  {kind.name:13} {medians[kind]:.3f} s, from {min(runs):.3f} to {max(runs):.3f}")
    return beside("start", medians, 1 / 4, OpenTelemetry)


def lightswitch_table_ms(lightswitch, path):
    """Its CPU time until it prints the first row, which it does once the table is done."""
    with Process([lightswitch, "show-unwind", path], held=False, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"pc: ")
        return 1e3 * rig.cpu_seconds(process.pid)


def table(options):
    node = workloads.tool("node")
    header, row = machine.run([machine.BIN / "bench_table", node]).stdout.splitlines()
    ours = dict(zip(header.split(), row.split()))
    ms = {Stackd: float(ours["ms"])}
    if options.lightswitch:
        runs = (lightswitch_table_ms(options.lightswitch, node) for _ in range(TABLE_RUNS))
        ms[Lightswitch] = min(runs)
    for kind, best in ms.items():
        print(f"  {kind.name:13} {best:7.1f} ms")
    print(f"  {'readelf':13} {ours['readelf']:>7} ms, {ours['ratio']} times stackd's")
    met = [
        beside("time", ms, 1, Lightswitch),
        within("time, stackd / a 30th of readelf", 30 / float(ours["ratio"]), 1),
        within(f"bytes for each of {ours['rows']} rows", float(ours["B/row"]), 4),
    ]
    return all(met)


MEASURES = {
    **{name: functools.partial(sample, name) for name in ("native", "python", "java", "node")},
    **{function.__name__: function for function in (mixed, growth, start, table)},
}


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="MEASURE")
    for peer in ("opentelemetry", "lightswitch", "perf"):
        parser.add_argument(f"--{peer}", metavar="PATH", type=lambda it: Path(it).absolute())
    parser.add_argument("--frequency", type=int, default=99, metavar="HERTZ", help="99")
    parser.add_argument("--warm-up", type=int, default=10, metavar="SECONDS", help="10")
    parser.add_argument("--seconds", type=int, default=15, help="after the warm-up: 15")
    parser.add_argument("--verbose", action="store_true", help="logs, and memory in detail")
    options = parser.parse_args()
    if unknown := set(options.names) - set(MEASURES):
        parser.error(f"no such measure: {', '.join(unknown)}")
    return options


def isolate():
    """With only a loopback device, so that nothing that a peer sends can leave."""
    rig.isolate("--net")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    # lightswitch looks for tracefs only here.
    machine.run(["mount", "-t", "tmpfs", "tmpfs", "/sys/kernel/debug"])
    machine.run(["mount", "--mkdir", "-t", "tracefs", "tracefs", "/sys/kernel/debug/tracing"])


def main():
    options = parse_arguments()
    isolate()
    sys.stdout.reconfigure(line_buffering=True)
    met = []
    for name in options.names or MEASURES:
        print(name)
        met.append(MEASURES[name](options))
    return 0 if all(met) else 1


sys.exit(main())
