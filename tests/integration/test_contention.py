"""Calls that interrupt and preempt each other on one CPU share nothing."""

import errno
import os
import re
import signal

import pytest

from harness import machine, probes, workloads

THREADS = 4
# The emulator could not keep up with more: the samples would leave no time for anything else.
SAMPLES, EVENTS = (1500, 1000) if machine.GUEST else (10000, 30000)


def shape(stack):
    """The functions, leaf first. Debian's libc has no names for its two that start a thread."""
    assert stack.end == "complete", str(stack)
    assert [frame.module for frame in stack.frames[-2:]] == [str(workloads.LIBC)] * 2, str(stack)
    return " ".join(str(name) for name in stack.functions[:-2])


@pytest.mark.arm64
@pytest.mark.slow
def test_three_clients_on_one_cpu(make_client, daemon, spawn):
    program = workloads.build("contenders.c", flags=["-Wl,-z,now"])
    process = spawn([program, THREADS], loaded=True)
    os.sched_setaffinity(process.pid, {max(os.sched_getaffinity(0))})
    process.release()
    process.wait_stopped()

    # Each skips a different number of frames, so another session's stack can't pass for its own.
    chosen = [
        probes.uprobe(program, "leaf", flags=probes.USER | 1, emit=True),
        probes.syscall("getpgid", emit=True),
        probes.perf_event(frequency=10000),
    ]
    clients = at_uprobe, at_syscall, sampler = [make_client(daemon) for _ in chosen]
    for client, probe in zip(clients, chosen):
        client.follow(process.pid)
        client.watch(process.pid)
        client.load(probe, max_calls=1 << 20)
        client.attach(probe)
    process.release()
    sampler.wait_for_calls(SAMPLES)
    at_uprobe.wait_for_calls(EVENTS)
    process.send_signal(signal.SIGSTOP)
    process.wait_stopped()

    def walked(client):
        calls = [call for call in client.calls() if call.tid != process.pid]
        assert set(client.totals()) <= {"ids", -errno.EBUSY}
        stacks = {call.result: None for call in calls if call.result > 0}
        stacks = {stack_id: client.lookup(stack_id) for stack_id in stacks}
        return [(call, stacks[call.result]) for call in calls if call.result > 0]

    depths = {}
    for client, start in ((at_uprobe, ""), (at_syscall, "getpgid leaf ")):
        seen = {(call.tid, call.argument, call.result): stack for call, stack in walked(client)}
        assert len(seen) == THREADS
        for (tid, depth, _), stack in seen.items():
            assert shape(stack) == start + "descend " * depth + "contend", str(stack)
            assert depths.setdefault(tid, depth) == depth

    for call, stack in walked(sampler):
        found = re.fullmatch(r"(getpgid(?:@plt)? )?(leaf )?((?:descend )*)contend", shape(stack))
        assert found, str(stack)
        in_getpgid, in_leaf, descents = found[1], found[2], found[3].count(" ")
        assert in_leaf or not in_getpgid, str(stack)
        assert descents == depths[call.tid] if in_leaf else descents <= depths[call.tid], str(stack)
