"""Huge binaries, and a budget too small for all tables."""

import pytest

from binaries import GETPGID, assert_whole, call, install, listed, metric, stack_of, start
from harness import machine, workloads

# Assembling millions of CFI directives is slow, so the FDEs are spelled out as bytes. Each has
# 1,000 rows, made of "advance by 1; the CFA is sp + N". The code that they describe is never run.
FILLER = """
    .text
filler:
    .fill {functions} * 1000, 1, 0x90

    .section .eh_frame, "a", @unwind
cie:
    .long 20, 0
    .byte 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0
    .set offset, 0
    .rept {functions}
    .long 3016, . - cie, filler + offset - ., 1000
    .ascii "\\0{pairs}\\0\\0\\0"
    .set offset, offset + 1000
    .endr
    .section .note.GNU-stack, ""
"""


def with_rows(rows, variant=0):
    """waiting_call.c's program with that many further CFI rows."""
    pair = f"\\101\\016\\{16 + 8 * variant:03o}\\101\\016\\010"
    # The last pair's second row would lie past the function's end.
    text = FILLER.format(functions=rows // 1000, pairs=pair * 499 + pair[:12] + "\\0" * 3)
    return workloads.build_text(text, "filler.s", flags=[workloads.SOURCES / "waiting_call.c"])


def used(daemon):
    gauges = daemon.status()["gauges"]
    return gauges["table_bytes"] + gauges["full_table_bytes"] + gauges["symbol_bytes"]


@pytest.fixture
def connect(make_client):
    def make(daemon):
        client = make_client(daemon)
        client.attach(GETPGID)
        return client

    return make


@pytest.mark.host_only
def test_five_million_rows_while_another_client_is_served(daemon, connect, spawn, scratch):
    program = with_rows(5_000_000)
    first, second = connect(daemon), connect(daemon)
    small = start(spawn, install(scratch / "small"))
    stack_id = call(first, start(spawn, program))
    assert_whole(stack_of(second, small))
    assert_whole(first.lookup(stack_id))
    binary = listed(daemon, program)
    assert binary["rows"] >= 5_000_000 and binary["table_bytes"] >= 3 * 5_000_000


@pytest.mark.host_only
@pytest.mark.parametrize(
    "rows, flags, cause",
    [
        (17_000_000, [], "limit on memory or on CFI rows"),
        (5_000_000, ["--memory-budget", "8M"], "does not fit the memory budget"),
    ],
    ids=["rows", "budget"],
)
def test_past_a_limit_the_refusal_is_clear(
    make_daemon, connect, spawn, scratch, rows, flags, cause
):
    program, daemon = with_rows(rows), make_daemon(*flags)
    client = connect(daemon)
    assert stack_of(client, start(spawn, program)).end == "over_budget"
    assert cause in listed(daemon, program)["error"]
    assert stack_of(client, start(spawn, program)).end == "over_budget"
    assert daemon.log.count(f"No unwind table for {program}") == 1
    assert_whole(stack_of(client, start(spawn, install(scratch / "small"))))


def test_stacks_stay_right_under_eviction(make_daemon, connect, spawn):
    """Six tables of 0.6 MB each, in 2 MB."""
    daemon = make_daemon("--memory-budget", "2M")
    client = connect(daemon)
    programs = [with_rows(200_000, variant) for variant in range(6)]
    for _ in range(2):
        for program in programs:
            assert_whole(stack_of(client, start(spawn, program)))
            assert used(daemon) <= 2 * (2 << 20)
        machine.wait_until(lambda: used(daemon) <= 2 << 20, "the overdraft to end")
        assert metric(daemon, "evictions") > 0


def test_copies_of_a_binary_share_one_table(daemon, connect, spawn, scratch):
    client = connect(daemon)
    sizes = set()
    for name in "abc":
        assert_whole(stack_of(client, start(spawn, install(scratch / name))))
        sizes.add(metric(daemon, "table_bytes"))
    assert len(sizes) == 1


def test_everything_is_given_back_when_the_last_client_goes(daemon, connect, spawn, scratch):
    client = connect(daemon)
    assert_whole(stack_of(client, start(spawn, install(scratch / "program"))))
    assert used(daemon) > 0
    client.close()
    machine.wait_until(lambda: not used(daemon) and not metric(daemon, "workers"), "the memory")
