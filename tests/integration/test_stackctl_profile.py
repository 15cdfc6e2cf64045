"""stackctl profile and offcpu, against what the workload measures of itself with its own clocks."""

import os
import pty
import re
import signal
import subprocess

import pytest
from harness import machine, workloads
from stackctl_support import (
    STACKCTL,
    Tracer,
    functions,
    module_daemon,
    parse,
    run,
    sum_under,
    totals,
)

PIPED = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


@pytest.fixture(scope="module")
def daemon(request):
    yield from module_daemon(request)


@pytest.fixture
def program():
    return workloads.build("known_profile.c")


def assert_as_reported(rows, column, report):
    reported = {name: int(ns) for name, ns in map(str.split, report.splitlines())}
    assert reported
    measured = {name: sum_under(rows, name, column) for name in reported}
    assert measured == pytest.approx(reported, rel=0.05)


def start_ready(spawn, argv, **options):
    process = spawn(argv, held=False, **PIPED, **options)
    assert process.stdout.readline() == "ready\n"
    return process


def test_cpu_split_of_a_commands_child(daemon, scratch, program):
    command = ["sh", "-c", f"{program} cpu 600; exit 7"]
    rows, result = totals(daemon, "profile", scratch, "-F", 4999, "--", *command, status=7)

    assert_as_reported(rows, "cpu", result.stdout)
    samples = sum(row.values.samples for row in rows)
    assert sum_under(rows, "seventy", "samples") / samples == pytest.approx(0.7, rel=0.05)
    assert result.stderr.splitlines()[-1].startswith(f"stackctl: {samples} samples, 0 lost; ")
    busiest = max(rows, key=lambda row: row.values.samples)
    assert (busiest.comm, busiest.end) == ("known_profile", "complete")
    assert functions(busiest)[:2] == ["seventy", "main"]


def test_children_that_live_less_than_a_period(daemon, scratch, program):
    """At the default rate the tolerance is for chance; the sum is held to 5% at a higher one."""
    command = ["--", program, "children", 100]
    rows, _ = totals(daemon, "profile", scratch, *command)
    assert sum_under(rows, "brief", "samples") == pytest.approx(50, abs=30)

    rows, result = totals(daemon, "profile", scratch, "-F", 1999, *command)
    used = int(result.stdout.split()[-1])
    assert sum(row.values.cpu for row in rows) == pytest.approx(used, rel=0.05)


@pytest.mark.parametrize("target", ["--pid", "--cgroup"])
def test_old_and_new_threads(daemon, scratch, spawn, cgroup, program, target):
    process = start_ready(spawn, [program, "threads", 600], cgroup=cgroup)
    arguments = [target, process.pid if target == "--pid" else cgroup.path, "-F", 4999]
    tracer = Tracer(spawn, scratch, "--socket", daemon.socket, *arguments, command="profile")
    tracer.wait_ready()
    report, _ = process.communicate("\n")
    rows = tracer.finish(signal.SIGINT if target == "--cgroup" else None)

    assert_as_reported(rows, "cpu", report)
    assert {row.pid for row in rows} == {process.pid}


@pytest.mark.parametrize("options", [[], ["--no-kernel"]], ids=["mixed", "user"])
@pytest.mark.arm64
@pytest.mark.slow
def test_kernel_frames(daemon, scratch, program, options):
    rows, _ = totals(daemon, "profile", scratch, *options, "-F", 997, "--", program, "kernel", 100)
    inside = [row for row in rows if "read_zeroes" in functions(row)]

    assert inside and all(row.end == "complete" for row in inside)
    assert any("vfs_read" in functions(row) for row in inside) == (not options)


def test_progress_and_ctrl_c_on_a_terminal(daemon, scratch, spawn, program):
    process = spawn([program, "cpu", 600000], held=False)
    master, terminal = pty.openpty()
    out = scratch / "out.folded"
    argv = ["setsid", "--ctty", "--wait", STACKCTL, "profile", "--socket", daemon.socket]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    tracer = spawn([*argv, "-p", process.pid, "-o", out], held=False, **streams)
    shown = b""
    while not re.search(rb"\r\x1b\[K\d+ s: \d\d+ samples, \d+ distinct stack", shown):
        shown += os.read(master, 4096)
    os.write(master, b"\x03")
    while b"failed" not in shown:
        shown += os.read(master, 4096)
    assert tracer.wait(machine.TIMEOUT) == 0
    os.close(master)
    os.close(terminal)

    written = sum(int(line.split()[-1]) for line in out.read_text().splitlines())
    assert written >= 10 and b"\x1b[Kstackctl: %d samples, 0 lost;" % written in shown


def test_a_commands_progress_is_in_the_title(daemon, scratch, spawn):
    master, terminal = pty.openpty()
    argv = [STACKCTL, "profile", "--socket", daemon.socket, "-o", scratch / "out.folded"]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    command = ["sh", "-c", "printf half; read line; echo way"]
    env = {**os.environ, "TERM": "xterm"}
    tracer = spawn([*argv, "--", *command], held=False, env=env, **streams)
    title = rb"\x1b]2;stackctl: \d+ s: \d+ samples?, \d+ distinct stacks?\x07"
    shown = b""
    while not re.search(title, shown):
        shown += os.read(master, 4096)
    os.write(master, b"\x04")
    while b"failed" not in shown:
        shown += os.read(master, 4096)
    assert tracer.wait(machine.TIMEOUT) == 0
    os.close(master)
    os.close(terminal)

    assert (
        re.sub(title, b"", shown)
        .replace(b"\x1b[22;2t", b"", 1)
        .startswith(b"halfway\r\n\x1b[23;2t")
    )


def test_calls_that_fail_keep_their_weight(daemon, scratch):
    arguments = ["--max-stacks", 1, "--", workloads.build("distinct.c"), "nap", 500]
    result = run("offcpu", "--socket", daemon.socket, "-o", scratch / "out.json", *arguments)
    rows = parse((scratch / "out.json").read_text())
    failed = int(re.search(r"(\d+) max_stacks\)", result.stderr)[1])

    assert sum(row.values.waits for row in rows if row.end == "lost") == failed >= 10


def test_known_sleeps(daemon, scratch, program):
    """With --preempted, so that the whole of the time that the workload was not running counts."""
    rows, result = totals(daemon, "offcpu", scratch, "--preempted", "--", program, "sleep")

    assert_as_reported(rows, "off_cpu", result.stdout)
    longest = max(rows, key=lambda row: sum_under([row], "long_naps", "off_cpu"))
    assert longest.end == "complete" and "do_nanosleep" in functions(longest)
    assert {functions(row)[0] for row in rows} == {"__schedule"}


def test_only_blocked_time_counts(daemon, scratch, spawn, program):
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    spawn([*one_cpu, program, "cpu", 600000], held=False)
    script = f"{program} cpu 50; {program} sleep"
    rows, _ = totals(daemon, "offcpu", scratch, "--", *one_cpu, "sh", "-c", script)
    naps = [row for row in rows if "do_nanosleep" in functions(row)]

    # A nap can pass without blocking, if the thread is preempted just as it begins.
    assert 10 <= sum(row.values.waits for row in naps) <= 12
    assert not [
        row for row in rows if "seventy" in functions(row) and "printf" not in functions(row)
    ]


def test_minimum_duration(daemon, scratch, program):
    rows, _ = totals(daemon, "offcpu", scratch, "-m", "190ms", "--", program, "sleep")

    assert sum_under(rows, "long_naps", "waits") == 2
    # On a loaded machine a short nap can take that long too.
    assert all(row.values.off_cpu >= 190e6 * row.values.waits for row in rows)


def test_probability_is_scaled_up(daemon, scratch, program):
    arguments = ["--probability", 0.75, "--", program, "yield", 4000]
    rows, result = totals(daemon, "offcpu", scratch, *arguments)
    taken = int(re.search(r"stackctl: (\d+) waits", result.stderr)[1])
    blocked = int(result.stdout.split()[1])

    assert blocked > 1000
    assert sum_under(rows, "many_naps", "waits") == pytest.approx(blocked, rel=0.05)
    assert taken == pytest.approx(0.75 * sum(row.values.waits for row in rows), rel=0.01)


@pytest.mark.arm64
@pytest.mark.slow
def test_a_wait_that_has_not_ended(daemon, scratch, spawn, program):
    process = start_ready(spawn, [program, "hang"])
    arguments = ["--socket", daemon.socket, "--pid", process.pid]
    tracer = Tracer(spawn, scratch, *arguments, command="offcpu").wait_ready()
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "hanging\n"
    with open(f"/proc/{process.pid}/wchan") as wchan:
        place = machine.ARCH.PAUSES_IN
        machine.wait_until(lambda: wchan.seek(0) or place in wchan.read(), "its pause")
    [row] = [row for row in tracer.finish(signal.SIGINT) if "pause" in functions(row)]

    assert "hang" in functions(row) and row.values.waits == 1 and row.values.off_cpu > 0


@pytest.mark.every_kernel
@pytest.mark.arm64
@pytest.mark.slow
def test_each_command_on_this_kernel(daemon, scratch, spawn, cgroup, program):
    """In a guest also with --all, and with the clock that takes the place of a cgroup's."""
    heap = [workloads.build("known_heap.c"), "mix", "8"]
    sampler = f"LD_PRELOAD={machine.BUILD}/lib/libstackd-alloc.so STACKD_ALLOC_INTERVAL=1"
    wide = ["--all"] if machine.GUEST else ["--cgroup", cgroup.path]
    tracers = {}
    for name, command, target in [
        ("cgroup", "profile", ["--cgroup", cgroup.path]),
        ("profile", "profile", wide),
        ("offcpu", "offcpu", wide),
    ]:
        (scratch / name).mkdir()
        arguments = ["--socket", daemon.socket, *target]
        tracers[name] = Tracer(spawn, scratch / name, *arguments, command=command)
    for tracer in tracers.values():
        tracer.wait_ready()
    script = f"{program} cpu 300; {program} sleep"
    spawn(["sh", "-c", script], cgroup=cgroup, stdout=subprocess.DEVNULL).run()
    rows = {name: tracer.finish(signal.SIGINT) for name, tracer in tracers.items()}
    assert sum_under(rows["cgroup"], "seventy", "samples") > 0
    assert sum_under(rows["profile"], "seventy", "samples") > 0
    assert not [row for row in rows["profile"] if row.comm.startswith("swapper")]
    # A wait that began earlier has the kernel's stack of a task, which omits the scheduler.
    naps = [row for row in rows["offcpu"] if "long_naps" in functions(row)]
    assert {functions(row)[0] for row in naps} == {"__schedule"}
    assert sum_under(rows["offcpu"], "long_naps", "off_cpu") > 380e6

    process = start_ready(spawn, ["env", *sampler.split(), *heap, "wait"], cgroup=cgroup)
    arguments = ["--socket", daemon.socket, "--live", *wide]
    tracer = Tracer(spawn, scratch, *arguments, command="alloc").wait_ready()
    process.communicate("\n")
    rows = tracer.finish(signal.SIGINT)
    assert sum_under(rows, "churn", "alloc_space") == 8000
    assert [sum_under(rows, name, "inuse_space") for name in ("churn", "leak")] == [0, 4000]


EVENTS = r"""
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#define FRAME __attribute__((noinline))
static long counted(void) {
    struct rusage u; getrusage(RUSAGE_THREAD, &u); return u.ru_nvcsw + u.ru_nivcsw;
}
FRAME void touch(volatile char *at) { for (int i = 0; i < 1000; i++) at[i * getpagesize()] = 1; }
FRAME long nap(void) {
    long before = counted(); for (int i = 0; i < 200; i++) usleep(10); return counted() - before;
}
int main(void) {
    char *pages = mmap(0, 1000L * getpagesize(), 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, 1000L * getpagesize(), MADV_NOHUGEPAGE);
    touch(pages);
    return printf("%ld\n", nap()) < 0;
}
"""


@pytest.mark.every_kernel
def test_events_of_the_kernel(daemon, scratch):
    command = ["--", workloads.build_text(EVENTS, flags=["-D_GNU_SOURCE"])]
    rows, _ = totals(daemon, "profile", scratch, "--event", "page-faults", *command)
    assert sum_under(rows, "touch", "page_faults") == pytest.approx(1000, abs=10)
    assert {row.end for row in rows if "touch" in functions(row)} == {"complete"}

    rows, _ = totals(daemon, "profile", scratch, "-e", "faults", "--period", 10, *command)
    assert all(row.values.page_faults == 10 * row.values.samples for row in rows) and rows

    rows, result = totals(daemon, "profile", scratch, "-e", "cs", *command)
    assert sum_under(rows, "nap", "context_switches") == pytest.approx(int(result.stdout), abs=10)


def test_hardware_events_work_where_perf_can_sample_them(daemon, scratch, program):
    perf = [workloads.tool("perf"), "record", "-e", "instructions", "-o", scratch / "perf", "true"]
    arguments = ["--event", "instructions", "--", program, "cpu", 100]
    if machine.run(perf, check=False).returncode:
        refused = run("profile", "--socket", daemon.socket, *arguments, status=1)
        assert "this machine can't sample instructions" in refused.stderr
    else:
        rows, _ = totals(daemon, "profile", scratch, "-F", 1999, *arguments)
        assert (
            sum_under(rows, "seventy", "instructions") > sum_under(rows, "seventy", "samples") > 0
        )
