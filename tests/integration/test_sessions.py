"""Sessions are independent, leave nothing behind, and keep their stacks until asked."""

import errno
import os
import re
import signal
from pathlib import Path

import pytest

from harness import machine, workloads
from harness.client import ClientError
from harness.probes import uprobe

MIB = 1 << 20


@pytest.fixture
def paths():
    return workloads.build("paths.c")


@pytest.fixture
def prepare(spawn, paths):
    """prepare(first, count, *clients) gives a held `paths` that the clients follow and watch."""

    def start(first, count, *clients):
        process = spawn([paths, first, count], loaded=True)
        for client in clients:
            client.follow(process.pid)
            client.watch(process.pid)
        return process

    return start


def spelled(stack):
    """The number that a stack of `paths` spells."""
    assert stack.end == "complete"
    return int("".join({"zero": "0", "one": "1"}[name] for name in stack.functions[1:33]), 2)


def bpf_objects(pid):
    """The ids of the BPF maps, programs and links that a process holds."""
    found = set()
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            found.update(re.findall(r"^(map|prog|link)_id:\s*(\d+)", info.read_text(), re.M))
        except FileNotFoundError:
            continue
    return found


def test_two_clients_get_their_own_stacks(make_client, prepare, paths):
    first, second = make_client(), make_client()
    processes = [prepare(0, 50, first), prepare(100, 50, second), prepare(200, 50, first, second)]
    for client in (first, second):
        client.attach(uprobe(paths, "leaf"))
    for process in processes:
        process.release()
    for process in processes:
        process.run()

    for client, own in ((first, range(0, 50)), (second, range(100, 150))):
        calls = client.calls()
        assert sorted(call.argument for call in calls) == [*own, *range(200, 250)]
        assert sorted(client.drain().stacks) == sorted(call.result for call in calls)
        assert [spelled(stack) for stack in client.stacks()] == [call.argument for call in calls]


@pytest.mark.every_kernel
def test_a_client_that_dies_leaves_nothing_behind(daemon, make_client, prepare, paths):
    def live_and_die():
        client = make_client()
        client.attach(uprobe(paths, "leaf"))
        prepare(0, 20, client).run()
        assert len(client.stacks()) == 20
        objects = bpf_objects(client.pid)
        client.kill()
        machine.wait_until(is_idle, "the session to end")
        return objects

    def is_idle():
        """The hook goes after the session's maps, and the tables' memory a second later."""
        status = daemon.status()
        hooked = any(kind == "link" for kind, _ in bpf_objects(daemon.pid))
        return not (status["sessions"] or status["gauges"]["arena_bytes"] or hooked)

    def holdings():
        return bpf_objects(daemon.pid), sorted(daemon.pin_dir.rglob("*"))

    def descriptors():
        return len(os.listdir(f"/proc/{daemon.pid}/fd"))

    def exists(kind, number):
        return machine.run(["bpftool", kind, "show", "id", number], check=False).returncode == 0

    # The first client has the daemon load the entry for uprobes, which is kept.
    live_and_die()
    held_before, descriptors_before = holdings(), descriptors()

    objects = live_and_die()

    machine.wait_until(lambda: holdings() == held_before, "the daemon to drop the session's maps")
    machine.wait_until(lambda: descriptors() <= descriptors_before, "its descriptors to close")
    own = objects - held_before[0]
    assert {"map", "prog"} <= {kind for kind, _ in own}
    for kind, number in own:
        machine.wait_until(lambda: not exists(kind, number), f"{kind} {number} to be freed")
    assert not any(process["watched"] for process in daemon.status()["processes"])


def test_a_client_that_looks_up_only_at_its_end_gets_every_stack(make_client, prepare, paths):
    client = make_client(ring_size=MIB, no_thread=True, callbacks=False)
    client.attach(uprobe(paths, "leaf"))
    processes = [prepare(first, 1000, client) for first in range(0, 4000, 1000)]

    client.process.send_signal(signal.SIGSTOP)
    for process in processes:
        process.run()
    client.process.send_signal(signal.SIGCONT)

    stacks = client.stacks()
    assert sum(8 * len(stack.frames) for stack in stacks) > MIB, "the ring should have overflowed"
    assert [spelled(stack) for stack in stacks] == list(range(4000))
    assert client.counters()["lost_stacks"] == 0


def test_past_max_stacks_calls_fail_until_ids_are_forgotten(make_client, prepare, paths):
    client = make_client(max_stacks=16)
    client.attach(uprobe(paths, "leaf"))
    prepare(0, 20, client).run()

    results = [call.result for call in client.calls()]
    ids = results[:16]
    assert results[16:] == [-errno.ENOSPC] * 4
    assert [spelled(client.lookup(stack_id)) for stack_id in ids] == list(range(16))
    assert client.counters()["max_stacks"] == 4

    for stack_id in ids:
        client.forget(stack_id)
    with pytest.raises(ClientError) as failure:
        client.lookup(ids[0])
    assert failure.value.errno == errno.ENOENT

    def new_id():
        prepare(99, 1, client).run()
        return max(client.calls()[-1].result, 0)

    stack_id = machine.wait_until(new_id, "room for a stack")
    assert stack_id not in ids
    assert spelled(client.lookup(stack_id)) == 99
