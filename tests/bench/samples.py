#!/usr/bin/python3
"""The kernel time of a sample of LuaJIT and of BEAM, beside one of Python with as many frames.

usage: tests/bench/samples.py

Each program calls 31 distinct functions. The last clears 4 MiB and then computes for a millisecond
or two, so that they leave the caches about equally cold. Erlang's sums a list that is larger than
the processor's second cache. They take turns, and are sampled at 199 Hz. A figure is the median
turn's mean, by the kernel's statistics of BPF programs. The target is that none costs more than
Python's.
"""

import contextlib
import re
import signal
import statistics
import sys
from pathlib import Path

import rig
from harness import cache, machine, workloads
from harness.client import Client
from harness.probes import perf_event
from harness.processes import Process
from peers.accounts import PERF_EVENT_PROGRAM, bpf_statistics

FUNCTIONS, TURNS, SAMPLES = 31, 15, 40
COUNTERS = "run_time_ns", "run_cnt"
MEMORY = 4 << 20
STEPS = range(1, FUNCTIONS)

PYTHON = "".join(f"def step_{n}():\n    return 1 + step_{n + 1}()\n" for n in STEPS)
PYTHON += f"""
import ctypes, os, signal
memory = ctypes.create_string_buffer({MEMORY})
def step_{FUNCTIONS}():
    ctypes.memset(memory, 0, {MEMORY})
    total = 0
    for n in range(50000):
        total += n % 7
    return total
os.kill(os.getpid(), signal.SIGSTOP)
while True:
    step_1()
"""

LUA = "".join(f"function step_{n}()\n  return 1 + step_{n + 1}()\nend\n" for n in STEPS)
LUA += f"""
local ffi, count = require("ffi"), jit.status() and 1000000 or 300000
local memory = ffi.new("char[?]", {MEMORY})
function step_{FUNCTIONS}()
  ffi.fill(memory, {MEMORY})
  local total = 0
  for n = 1, count do total = total + n % 7 end
  return total
end
ffi.cdef("int raise(int);")
ffi.C.raise({signal.SIGSTOP.value})
while true do step_1() end
"""

ERLANG = "-module(steps).\n-export([main/0]).\n"
ERLANG += "".join(f"step_{n}(Numbers) ->\n    1 + step_{n + 1}(Numbers).\n" for n in STEPS)
ERLANG += f"""
step_{FUNCTIONS}(Numbers) -> sum(Numbers, 0).
sum([], Total) -> Total;
sum([Number | Rest], Total) -> sum(Rest, Total + Number).
main() ->
    Numbers = lists:seq(1, 2000000),
    os:cmd("kill -STOP " ++ os:getpid()),
    loop(Numbers).
loop(Numbers) -> step_1(Numbers), loop(Numbers).
"""


def compile_erlang(folder):
    (folder / "steps.erl").write_text(ERLANG)
    machine.run([workloads.tool("erlc"), "-o", folder, folder / "steps.erl"])


ERL = [workloads.tool("erl"), "+S", "1", "-noinput", "-pa", cache.folder(ERLANG, compile_erlang)]
PROGRAMS = {
    "Python": ["/usr/bin/python3", "-c", PYTHON],
    "LuaJIT's interpreter": [workloads.tool("luajit"), "-joff", "-e", LUA],
    "LuaJIT's traces": [workloads.tool("luajit"), "-e", LUA],
    "Erlang": [*ERL, "-s", "steps", "main"],
}


def run_time(client):
    """The nanoseconds and the runs of a client's program for samples so far."""
    infos = (it.read_text() for it in Path(f"/proc/{client.pid}/fdinfo").iterdir())
    infos = [it for it in infos if f"prog_type:\t{PERF_EVENT_PROGRAM}\n" in it and "run_cnt" in it]
    counts = ([int(re.search(rf"{key}:\s*(\d+)", it)[1]) for key in COUNTERS] for it in infos)
    return max(counts)


def start(stack, daemon, argv):
    process = stack.enter_context(Process(argv, held=False))
    process.wait_stopped()
    client = Client()
    stack.callback(client.close)
    client.connect(daemon.socket)
    client.follow(process.pid)
    client.watch(process.pid)
    client.attach(perf_event(199))
    return process, client


def take_turn(process, client):
    time, runs = run_time(client)
    process.send_signal(signal.SIGCONT)
    client.wait_for_calls(sum(client.totals().values()) + SAMPLES)
    process.send_signal(signal.SIGSTOP)
    process.wait_stopped()
    later_time, later_runs = run_time(client)
    return (later_time - time) / (later_runs - runs) / 1000


def main():
    rig.isolate()
    with rig.daemon() as daemon, bpf_statistics(), contextlib.ExitStack() as stack:
        started = {name: start(stack, daemon, argv) for name, argv in PROGRAMS.items()}
        turns = [{name: take_turn(*it) for name, it in started.items()} for _ in range(TURNS)]
        costs = {name: statistics.median(turn[name] for turn in turns) for name in PROGRAMS}
        print(f"{'':22} script_frames sample_us  ratio")
        for name, (_, client) in started.items():
            depths = (sum(it.kind != "native" for it in each.frames) for each in client.stacks())
            cost, depth = costs[name], statistics.median(depths)
            print(f"{name:22} {depth:13.0f} {cost:9.1f} {cost / costs['Python']:6.2f}")
    return max(costs.values()) > costs["Python"]


if __name__ == "__main__":
    sys.exit(main())
