"""stackctl wall, and the waits that began before a recording."""

import collections
import os
import subprocess
from pathlib import Path

import pytest
from dump_support import start_stuck, thread_ids
from harness import machine, workloads
from stackctl_support import Tracer, functions, module_daemon, sum_under, totals

PIPED = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


@pytest.fixture(scope="module")
def daemon(request):
    yield from module_daemon(request)


def by_thread(rows, column):
    sums = collections.Counter()
    for row in rows:
        sums[row.tid] += getattr(row.values, column)
    return sums


def test_wall_equals_what_each_thread_measures(daemon, scratch):
    command = ["--", workloads.build("phases.c"), 250]
    rows, result = totals(daemon, "wall", scratch, "--threads", "-F", 1999, *command)
    reports = [line.split() for line in result.stdout.splitlines()]

    assert len(reports) == 8
    for tid, name, time in reports:
        own = [row for row in rows if row.tid == int(tid)]
        measured = sum_under(own, "live" if name == "life" else name, "wall")
        assert measured == pytest.approx(int(time), rel=0.05), name
    assert sum_under(rows, "spike", "cpu") >= 0.95 * 250e6 > 10 * sum_under(rows, "rest", "cpu")
    assert all(row.values.wall == row.values.cpu + row.values.off_cpu for row in rows)


@pytest.mark.every_kernel
@pytest.mark.parametrize("command, column", [("offcpu", "off_cpu"), ("wall", "wall")])
def test_threads_that_hang_count_for_the_whole_recording(daemon, scratch, spawn, command, column):
    process = start_stuck(spawn, "many", 3)
    arguments = ["--threads", "--pid", process.pid, "-d", "100ms"]
    rows, _ = totals(daemon, command, scratch, *arguments)
    times = by_thread(rows, column)

    assert sorted(times) == thread_ids(process.pid)
    assert min(times.values()) == max(times.values()) >= 100e6
    assert {(row.end, row.frames[0].kind) for row in rows} == {("complete", "kernel")}


def test_wall_adds_up_to_the_recording_for_threads_that_switch(daemon, scratch, spawn):
    process = start_stuck(spawn, "busy")
    rows, _ = totals(daemon, "wall", scratch, "--threads", "--pid", process.pid, "-d", "500ms")
    times = by_thread(rows, "wall")

    assert sorted(times) == thread_ids(process.pid) and sum(by_thread(rows, "cpu").values())
    assert min(times.values()) >= 0.95 * max(times.values())


def test_an_earlier_wait_that_ends_is_counted_once(daemon, scratch, spawn):
    process = spawn(["sh", "-c", "echo; read go"], held=False, **PIPED)
    process.stdout.readline()
    stat = Path(f"/proc/{process.pid}/stat")
    machine.wait_until(lambda: ") S " in stat.read_text(), "its read")
    arguments = ["--socket", daemon.socket, "--pid", process.pid]
    tracer = Tracer(spawn, scratch, *arguments, command="offcpu").wait_ready()
    os.write(process.stdin.fileno(), b"\n")

    [row] = [row for row in tracer.finish() if "ksys_read" in functions(row)]
    assert row.values.waits == 1 and row.values.off_cpu > 0 and row.end == "complete"
