#!/usr/bin/python3
"""What profiles cost the program that is profiled.

usage: tests/bench/overhead.py [profile] [idle] [attached] [live] [--quick]

Two copies of a program take turns at the same work on one CPU, and only one is profiled. The
slowdown is the median ratio of their turns. The CPUs' clocks would slow both copies, so they are
stopped for the other one's turns. To that comes all the CPU time that the daemon and stackctl use,
on whichever CPU, while the profiled copy runs alone. No two processes are equally fast, so the
result is the median of several such pairs. The first turns, in which the daemon reads symbols and
first meets the stacks, are given apart. All settings are the defaults. --quick only shows that it
runs.
"""

import contextlib
import ctypes
import fcntl
import os
import re
import signal
import statistics
import subprocess
import sys
from pathlib import Path

import rig
from harness import machine, workloads
from harness.cgroups import Cgroup
from harness.processes import Process

HERE = Path(__file__).resolve().parent / "overhead"
SAMPLER = {"LD_PRELOAD": str(machine.BUILD / "lib/libstackd-alloc.so")}
SYS_PIDFD_GETFD = 438
PERF_ENABLE, PERF_DISABLE = 0x2400, 0x2401
PAIRS, TURNS = (1, 6) if "--quick" in sys.argv else (5, 40)


def start(stack, argv, env):
    piped = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = stack.enter_context(Process(argv, held=False, env=env, **piped))
    os.sched_setaffinity(process.pid, [max(os.sched_getaffinity(0))])
    take_turn(process)
    return process


def take_turn(process):
    print(file=process.stdin, flush=True)
    return int(process.stdout.readline()) / 1e9


def cpu_seconds(cgroup):
    return int(re.search(r"usage_usec (\d+)", (cgroup.path / "cpu.stat").read_text())[1]) / 1e6


def borrow_clocks(stack, tracer):
    """Copies of stackctl's descriptors of perf events."""
    pidfd = os.pidfd_open(tracer.pid)
    stack.callback(os.close, pidfd)
    clocks = []
    for link in Path(f"/proc/{tracer.pid}/fd").iterdir():
        if os.readlink(link) == "anon_inode:[perf_event]":
            clocks.append(ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, pidfd, int(link.name), 0))
            stack.callback(os.close, clocks[-1])
    assert clocks
    return clocks


def take_turn_without(clocks, process):
    for clock in clocks:
        fcntl.ioctl(clock, PERF_DISABLE)
    seconds = take_turn(process)
    for clock in clocks:
        fcntl.ioctl(clock, PERF_ENABLE)
    return seconds


def measure_pair(daemon, tools, command, argv, env, profiled_env):
    """The slowdown, the tools' CPU time as a share of the program's, and that of their start."""
    with contextlib.ExitStack() as stack:
        plain, profiled = start(stack, argv, env), start(stack, argv, {**env, **profiled_env})
        options = ["--socket", daemon.socket, "--pid", profiled.pid, "-o", "/dev/null"]
        begun = cpu_seconds(tools)
        tracer = Process(
            [machine.BIN / "stackctl", *command, *options],
            held=False,
            cgroup=tools,
            stderr=subprocess.PIPE,
            text=True,
        )
        stack.enter_context(tracer)
        assert "Ctrl-C" in (line := tracer.stderr.readline()), line

        for _ in range(TURNS):
            take_turn(profiled)
        warm = cpu_seconds(tools)
        alone = sum(take_turn(profiled) for _ in range(TURNS))
        used = cpu_seconds(tools) - warm
        clocks = borrow_clocks(stack, tracer) if command == ["profile"] else []
        turns = [(take_turn_without(clocks, plain), take_turn(profiled)) for _ in range(TURNS)]

        tracer.send_signal(signal.SIGINT)
        summary = tracer.stderr.read().splitlines()[-1]
        assert int(summary.split()[1]) > 0 and summary.count(" 0 lost") == 2, summary
    slowdown = statistics.median(slow / fast for fast, slow in turns) - 1
    return slowdown, used / alone * (1 + slowdown), warm - begun


def report(name, most, command, argv, env={}, profiled_env={}):
    with Cgroup() as tools, rig.daemon() as daemon:
        tools.add(daemon.pid)  # its workers start later, and so are in there too
        pairs = [
            measure_pair(daemon, tools, command, argv, env, profiled_env) for _ in range(PAIRS)
        ]
    slowdown, share, start_up = (statistics.median(column) for column in zip(*pairs))
    totals = sorted(pair[0] + pair[1] for pair in pairs)
    total = statistics.median(totals)
    print(
        f"{name}: {total:.2%} (from {totals[0]:.2%} to {totals[-1]:.2%}; target: under {most:.0%});"
        f" the program {slowdown:.2%}, the daemon and stackctl {share:.2%};"
        f" their start {start_up:.2f} s of CPU time"
    )
    return total < most


def profile():
    argv = [workloads.build(HERE / "work.cc"), "sort"]
    return report("profile at 99 Hz", 0.01, ["profile"], argv)


def idle():
    program = workloads.build(HERE / "pair.c")
    runs = [machine.run([program], env=SAMPLER).stdout.split() for _ in range(PAIRS)]
    direct, sampled = (statistics.median(map(float, column)) for column in zip(*runs))
    added = sampled - direct
    print(f"idle sampler: {added:.2f} ns more than {direct:.2f} ns a pair (target: at most 3 ns)")
    return added <= 3


def attached(command="alloc"):
    programs = {
        "C++ maps": [workloads.build(HERE / "work.cc"), "maps"],
        "Python JSON": [sys.executable, HERE / "work.py"],
    }
    env = {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0"}
    met = [
        report(f"{command}, {name}", 0.03, command.split(), argv, env, SAMPLER)
        for name, argv in programs.items()
    ]
    return all(met)


def live():
    return attached("alloc --live")


def main():
    benchmarks = {function.__name__: function for function in (profile, idle, attached, live)}
    names = [word for word in sys.argv[1:] if word != "--quick"] or benchmarks
    if set(names) - set(benchmarks):
        return __doc__
    rig.isolate()
    return 0 if all([benchmarks[name]() for name in names]) else 1


sys.exit(main())
