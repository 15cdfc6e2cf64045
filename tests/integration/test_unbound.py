"""With no daemon, every kind of program loads and runs, and its calls fail with -ENOTCONN."""

import errno

import pytest

from harness import features, probes, workloads


@pytest.mark.arm64
@pytest.mark.slow
def test_every_kind_runs_with_no_daemon(make_client, spawn):
    program = workloads.build("chain.c")
    handler = probes.handler("getpgid")
    in_user = "uprobe uretprobe uprobe_multi uretprobe_multi sleepable_uprobe".split()
    in_kernel = "kprobe kretprobe kprobe_multi kretprobe_multi".split()
    candidates = [
        *(probes.uprobe(program, "leaf", kind) for kind in in_user),
        *(probes.kprobe(handler, kind) for kind in in_kernel),
        probes.usdt(program, "chain", "leaf"),
        probes.syscall("getpgid"),
        probes.raw_tp(syscall="getpgid"),
        probes.tp_btf(syscall="getpgid"),
        probes.fentry(handler),
        probes.fexit(handler),
        probes.lsm("task_getpgid"),
    ]
    chosen = [probe for probe in candidates if features.present(probe.kind)]
    client = make_client(connect=False)
    followed, other = spawn([program], loaded=True), spawn([program], loaded=True)
    client.follow(followed.pid)
    client.load(*chosen, bind=False)
    client.attach(*chosen)

    other.run()
    followed.run()

    calls = client.calls()
    assert sorted(call.kind for call in calls) == sorted(probe.kind for probe in chosen)
    assert {(call.pid, call.result) for call in calls} == {(followed.pid, -errno.ENOTCONN)}
