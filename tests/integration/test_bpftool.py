"""An operator can see what the daemon's BPF side does, with stock tools."""

import json
import re
from pathlib import Path

import pytest

from harness import machine, workloads
from harness.probes import uprobe


def bpftool(*arguments):
    return machine.run(["bpftool", *arguments]).stdout


def entry_code(daemon):
    return bpftool("prog", "dump", "xlated", "pinned", daemon.pin_dir / "native_tracer_entry")


def test_the_pinned_entry_shows_its_source_lines(daemon):
    shown = json.loads(
        bpftool("-j", "prog", "show", "pinned", daemon.pin_dir / "native_tracer_entry")
    )
    assert (shown["type"], shown["btf_id"] > 0) == ("perf_event", True)

    sources = "".join(path.read_text() for path in (machine.ROOT / "bpf").rglob("*.[ch]"))
    lines = set(re.findall(r"^; (.{20,})", entry_code(daemon), re.M))
    assert sum(line.strip() in sources for line in lines) >= 50


def test_pinned_maps_show_their_field_names(daemon, client, spawn):
    client.watch(spawn([workloads.build("chain.c")], loaded=True).pid)
    pins = [path for path in daemon.pin_dir.rglob("*") if path.is_file()]
    shown = {
        pin: json.loads(machine.run(["bpftool", "-j", "map", "show", "pinned", pin], False).stdout)
        for pin in pins
        if not pin.name.startswith("native_tracer_entry")
    }
    # Ring buffers and maps of maps have no types to show.
    maps = {
        pin: info for pin, info in shown.items() if re.search("(array|hash)$", info.get("type", ""))
    }
    assert maps
    assert [pin.name for pin, info in maps.items() if "btf_id" not in info] == []

    small = [pin for pin, info in maps.items() if info["max_entries"] * info["bytes_value"] < 4096]
    dumps = [bpftool("map", "dump", "pinned", pin) for pin in small]
    fields = {name for dump in dumps for name in re.findall(r'"(\w+)":', dump)}
    assert {"owner", "token", "flags", "result"} <= fields, "those of struct stackd_slot"


def test_bpf_debug_adds_tracing_and_costs_nothing_when_off(make_daemon):
    tracing = re.compile(r"call bpf_trace_v?printk")

    assert not tracing.search(entry_code(make_daemon()))
    assert tracing.search(entry_code(make_daemon("--bpf-debug")))


@pytest.mark.guest_only  # the trace buffer belongs to the whole machine
def test_bpf_debug_traces_every_frame_of_the_walk(make_daemon, make_client):
    program = workloads.build("chain.c")
    client = make_client(make_daemon("--bpf-debug"))
    trace = Path("/sys/kernel/tracing/trace")
    trace.write_text("")

    [stack] = client.trace([program], uprobe(program, "leaf"), watch=True, loaded=True)

    text = trace.read_text()
    assert stack.end == "complete"
    for frame in stack.frames:
        assert f"{frame.ip:x}" in text or f"{frame.ip - 1:x}" in text
