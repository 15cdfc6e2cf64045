"""Every kind of program gets gdb's user stack and the helper's kernel stack.

The support table in docs/kinds.md is checked against what the guests can do.
"""

import errno
import re

import pytest

from harness import features, gdb, machine, probes, workloads
from harness.probes import KERNEL, MIXED, USER

HANDLER = probes.handler("getpgid")
IN_USER = "uprobe uretprobe uprobe_multi uretprobe_multi sleepable_uprobe usdt".split()
BY_KPROBE = "kprobe kretprobe kprobe_multi kretprobe_multi".split()
IN_KERNEL = [*BY_KPROBE, *"tracepoint raw_tp tp_btf fentry fexit lsm".split()]

pytestmark = [pytest.mark.arm64, pytest.mark.slow]


def probe_of(kind, program, **options):
    """A probe of this kind that `chain` hits once a round."""
    if kind == "usdt":
        return probes.usdt(program, "chain", "leaf", **options)
    if kind in IN_USER:
        return probes.uprobe(program, "leaf", kind, **options)
    options["syscall"] = "getpgid"
    if kind == "tracepoint":
        # On 6.1 the group "syscalls" has no kernel stack, for the helper either.
        return probes.tracepoint("raw_syscalls", "sys_enter", **options)
    if kind in BY_KPROBE:
        return probes.kprobe(HANDLER, kind, **options)
    target = {"raw_tp": "sys_enter", "tp_btf": "sys_enter", "lsm": "task_getpgid"}
    return getattr(probes, kind)(target.get(kind, HANDLER), **options)


def present(kinds):
    return [kind for kind in kinds if features.present(kind)]


def run_chain(client, spawn, program, chosen, indexed=True):
    """Returns the calls that one round made."""
    process = spawn([program], loaded=True)
    client.follow(process.pid)
    if indexed:
        client.watch(process.pid)
    client.attach(*chosen)
    process.run()
    client.detach()
    return [call for call in client.calls() if call.pid == process.pid]


def assert_helpers_frames(stack, helper):
    """Where the stack starts in the program, the two calls stand at different places in it."""
    frames = [frame for frame in stack.frames if frame.kind == "kernel"]
    assert len(frames) == len(helper), f"{stack}\n{list(map(hex, helper))}"
    for frame, ip in zip(frames, helper):
        assert frame.function and "native_tracer" not in frame.function, str(stack)
        if frame.module == "bpf" and frame.function.startswith("bpf_prog_"):
            assert 0 < ip - (frame.ip - frame.offset) < 4096, f"{stack}\n{list(map(hex, helper))}"
        else:
            assert frame.ip == ip, f"{stack}\n{list(map(hex, helper))}"


@pytest.mark.parametrize("kind", IN_USER + IN_KERNEL)
def test_stacks_of_each_kind(kind, client, spawn):
    program = workloads.build("chain.c")

    def call_with(flags, **options):
        probe = probe_of(kind, program, flags=flags, helper=kind != "sleepable_uprobe")
        [call] = run_chain(client, spawn, program, [probe], **options)
        return call

    features.require(kind)
    [expected] = gdb.backtraces([program], probe_of(kind, program))
    gdb.assert_same_frames(client.lookup(call_with(USER, indexed=False).result), expected)
    mixed = call_with(MIXED)
    gdb.assert_same_frames(client.lookup(mixed.result), expected)
    assert client.counters()["deferred"] == 1

    if kind in IN_USER:
        assert call_with(KERNEL).result == -errno.EFAULT
        return
    assert len(mixed.helper) > 1
    for call in (mixed, call_with(KERNEL | 1)):
        assert_helpers_frames(client.lookup(call.result), call.helper)


def test_stacks_of_samples(client, spawn):
    program = workloads.build("chain.c")
    [in_syscall] = gdb.backtraces([program], probes.syscall("getpgid"))
    process = spawn([program, 1 << 60], loaded=True)
    client.follow(process.pid)
    client.watch(process.pid)
    client.attach(probes.perf_event(flags=MIXED, helper=True, syscall="getpgid"))
    process.release()
    client.wait_for_calls(30)
    client.detach()

    # A sample can land between the kernel's entry and its saving of the registers.
    in_kernel = [call for call in client.calls() if call.helper]
    assert in_kernel
    for call in in_kernel:
        stack = client.lookup(call.result)
        assert [f.ip for f in stack.frames if f.kind == "kernel"] == call.helper
        gdb.assert_same_frames(stack, in_syscall)


def test_one_object_mixes_all_kinds_and_clients_share_the_entries(make_client, daemon, spawn):
    program = workloads.build("chain.c")
    kinds = present(IN_USER + IN_KERNEL)
    entries = []
    for client in (make_client(daemon), make_client(daemon)):
        calls = run_chain(client, spawn, program, [probe_of(kind, program) for kind in kinds])
        assert sorted(call.kind for call in calls) == sorted(kinds)
        for call in calls:
            [expected] = gdb.backtraces([program], probe_of(call.kind, program))
            gdb.assert_same_frames(client.lookup(call.result), expected)
        entries.append(sorted(daemon.status()["entries"]))

    assert entries[0] == entries[1] == sorted(set(entries[0]))
    pins = {pin.name for pin in daemon.pin_dir.glob("native_tracer_entry_*")}
    assert pins == {f"native_tracer_entry_{kind}" for kind in entries[0] if kind != "perf_event"}


@pytest.mark.needs("fexit")
def test_the_daemon_hooks_by_fexit_where_it_can(daemon, client):
    """The other hook would pass every test too, but it fires at page faults."""
    links = machine.run(["grep", "-rhs", "^link_type", f"/proc/{daemon.pid}/fdinfo"], check=False)

    assert links.stdout.split() == ["link_type:", "tracing"] * 2


@pytest.mark.guest_only
def test_the_support_table_matches_this_kernel():
    text = (machine.ROOT / "docs" / "kinds.md").read_text()
    rows = [
        [cell.strip() for cell in row.split("|")] for row in re.findall(r"^\|(.*)\|$", text, re.M)
    ]
    column = next(row for row in rows if machine.GUEST_KERNEL in row).index(machine.GUEST_KERNEL)
    listed = {row[0].strip("`"): row[column] for row in rows if row[0].startswith("`")}

    for kind in ["perf_event", *IN_USER, *IN_KERNEL]:
        route = "extension" if kind == "sleepable_uprobe" else "tail call"
        assert listed[kind] == (route if features.present(kind) else "not in the kernel"), kind
