"""Go programs: frames as the runtime itself reports them, its stack switches, and labels."""

import os
import re
from collections import Counter

import pytest

import go_support as go
import stackctl_support as stackctl
from harness import elf, machine, probes, runtimes, workloads

RUNTIMES = ["go"]

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
PROBE = probes.syscall("getpgid")
LABELLED = probes.syscall("getpgid", flags=probes.USER | probes.LABELS)
MATRIX = ["1.20", "1.21", "1.22", "1.23", "1.24", "1.25", "1.26", "1.27"]
UNREAD = "whose frames stackd can't read"
OLD_PROGRAM = 'package main\nimport "syscall"\nfunc main() { syscall.Getpgid(0) }\n'
ARM64 = [pytest.mark.arm64, pytest.mark.slow]


def on_arm64(test):
    return pytest.mark.arm64(pytest.mark.slow(test))


def builds(*kinds, matrix="cgo-pie", shared=()):
    """All kinds with Debian's Go and the newest, the first in guests, `matrix` with every Go.

    For arm64 the newest is the one on PATH. `shared` are kinds whose files share one runtime. CI
    has time only for a stripped plugin, of Debian's Go.
    """
    cases = [
        pytest.param("debian", kind, marks=ARM64 + ([] if index else [pytest.mark.every_kernel]))
        for index, kind in enumerate(kinds)
    ]
    cases += [pytest.param("path", kind, marks=[*ARM64, pytest.mark.arm64_only]) for kind in kinds]
    more = [(version, matrix) for version in MATRIX]
    more += [(MATRIX[-1], kind) for kind in kinds if kind != matrix]
    more += [(version, kind) for version in ("debian", "1.23", MATRIX[-1]) for kind in shared]
    if "plugin" in shared:
        more.remove(("debian", "plugin"))
        cases.append(pytest.param("debian", "plugin", marks=ARM64))
    cases += [pytest.param(*case, marks=pytest.mark.runtimes) for case in more]
    return pytest.mark.parametrize("version, kind", cases)


@pytest.fixture
def lines_client(make_client):
    return make_client(lines=True)


@builds(
    "stripped", "plain", "pie", "cgo", "cgo-pie", "lld", shared=["plugin", "plugins", "linkshared"]
)
def test_frames_and_lines_equal_runtime_callers(lines_client, spawn, version, kind):
    stacks, expected = go.run(lines_client, spawn, go.build(version, kind), "calls", PROBE)
    assert len(expected) == 7
    assert [go.callers(stack) for stack in stacks] == expected
    assert {stack.end for stack in stacks} == {"complete"}
    assert {(f.kind, f.guessed) for stack in stacks for f in stack.frames} == {("go", False)}
    inlined = {frame.function for frame in stacks[0].frames if frame.inlined}
    assert {"main.inner", "main.outer"} <= inlined


@on_arm64
@pytest.mark.new_daemon
def test_first_stack_of_an_unknown_process_is_whole(lines_client, spawn):
    process = spawn([go.build("debian", "stripped"), "calls", "at-once"], stdout=-1, text=True)
    lines_client.follow(process.pid)
    lines_client.attach(PROBE)
    expected = go.parse_callers(process.run())
    first = lines_client.stacks()[0]
    assert (go.callers(first), first.end) == (expected[0], "complete")


@builds("cgo", "cgo-pie", shared=["plugin", "linkshared"])
def test_c_and_go_interleave(client, spawn, version, kind):
    stacks, _ = go.run(client, spawn, go.build(version, kind), "foreign", PROBE)
    assert [stack.end for stack in stacks] == ["complete"] * 4
    into_go = ["main.goCallback", "runtime.cgocallback", "crosscall2"]
    into_c = ["runtime.asmcgocall", "runtime.cgocall"]
    if kind == "cgo":  # only a symbol table names C functions
        into_go.append("c_relay")
    nested = [*into_go, *into_c] * 2 + ["main.foreign", "main.main", "runtime.goexit"]
    for stack, callers in zip(
        stacks, [nested, into_c + nested, into_go, into_c + into_go], strict=True
    ):
        assert go.has_in_order(stack, *callers), stack
    assert stacks[0].functions.count("crosscall2") == 2
    assert stacks[1].frames[0].kind == "native"
    assert stacks[1].functions[0:3:2] == ["getpgid", "runtime.asmcgocall"]
    assert "libc" in stacks[2].frames[-1].module and "libc" in stacks[3].frames[-1].module


@pytest.mark.every_kernel
def test_plugin_leaves_its_goroutines_stack(client, spawn):
    program = go.build("debian", "plugin")
    plugin = program.with_name("workload.so")
    uprobes = [probes.uprobe(plugin, f"runtime.{it}") for it in ("callers.func1", "newstack")]
    stacks, _ = go.run(client, spawn, program, "calls", *uprobes)
    assert {stack.end for stack in stacks} == {"complete"}
    for switch in "runtime.systemstack", "runtime.morestack":
        through = [it for it in stacks if go.has_in_order(it, switch, "main.calls", "runtime.main")]
        assert through[0].frames[through[0].functions.index(switch)].module == str(plugin)


@pytest.mark.parametrize(
    "version, kind",
    [
        pytest.param("debian", "library", marks=ARM64),
        pytest.param("debian", "archive", marks=pytest.mark.runtimes),
        pytest.param(MATRIX[-1], "library", marks=pytest.mark.runtimes),
        pytest.param(MATRIX[-1], "archive", marks=pytest.mark.runtimes),
    ],
)
def test_go_as_a_library(client, spawn, version, kind):
    main = "int main(void) { raise(SIGSTOP); c_relay(1); return 0; }"
    program = workloads.build_text(
        f"#include <signal.h>\nvoid c_relay(int);\n{main}",
        libraries=[go.build(version, kind)],
    )
    stacks, _ = go.run(client, spawn, program, "", PROBE)
    callers = ["crosscall2", "runtime.asmcgocall", "main.goCallback", "crosscall2", "main"]
    assert [stack.end for stack in stacks] == ["complete"] * 2
    assert go.has_in_order(stacks[0], "main.probe", *callers), stacks[0]


@on_arm64
def test_file_without_section_headers(lines_client, spawn, scratch):
    content = bytearray(go.build("debian", "stripped").read_bytes())
    content[0x28:0x30] = bytes(8)  # e_shoff
    content[0x3C:0x40] = bytes(4)  # e_shnum and e_shstrndx
    program = scratch / "bare"
    program.write_bytes(content)
    program.chmod(0o755)
    stacks, expected = go.run(lines_client, spawn, program, "calls", PROBE)
    assert [go.callers(stack) for stack in stacks] == expected != []


@builds("plain", matrix="cgo-pie-symbols", shared=["plugin-symbols"])
def test_walks_follow_the_runtimes_stack_switches(client, spawn, version, kind):
    program = go.build(version, kind)
    expected = {
        "runtime.newstack": ["runtime.morestack", "main.recurse", "main.switches"],
        "runtime.(*mheap).allocSpan": ["runtime.systemstack", "runtime.mallocgc", "main.switches"],
        "runtime.gosched_m": ["runtime.mcall", "main.recurse", "main.switches"],
        "runtime.sighandler": ["runtime.sigtramp", "main.spin", "runtime.goexit"],
        "runtime.asyncPreempt2": ["runtime.asyncPreempt", "main.spin", "runtime.goexit"],
        "runtime.execute": ["runtime.schedule", "runtime.mcall"],
    }
    uprobes = [probes.uprobe(path, it) for it in expected for path in go.files_with(program, it)]
    stacks, _ = go.run(client, spawn, program, "switches", *uprobes)
    for leaf, callers in expected.items():
        found = [stack for stack in stacks if stack.functions[0] == leaf]
        assert any(go.has_in_order(stack, *callers) for stack in found), f"{leaf}: {found[:3]}"
    assert not [str(stack) for stack in stacks if stack.end != "complete"]
    # The scheduler does not work for the goroutine that it is about to run.
    for stack in stacks:
        if "runtime.schedule" in stack.functions:
            assert "runtime.goexit" not in stack.functions, stack


@builds("cgo-pie", "stripped", shared=["plugins", "linkshared"])
def test_samples_are_complete(client, spawn, version, kind):
    sampler = probes.perf_event(499 if machine.GUEST else 1999)
    stacks = []
    while len(stacks) < 300:  # the client keeps those of earlier runs
        stacks, _ = go.run(client, spawn, go.build(version, kind), "busy", sampler)
    ends = Counter(stack.end for stack in stacks)
    print(f"{version} {kind}: {dict(ends)}")
    broken = [str(stack) for stack in stacks if stack.end != "complete"]
    assert len(broken) <= len(stacks) / 100, "\n".join(broken[:10])
    roots = {"runtime.goexit", "runtime.mstart", "runtime.mcall", "runtime.morestack", "gogo"}
    outermost = [stack.frames[-1] for stack in stacks if stack.end == "complete"]
    roots |= {"runtime.rt0_go", "runtime.clone"}
    assert {f.function for f in outermost if f.kind == "go"} <= roots
    in_vdso = [stack for stack in stacks if "vdso" in (stack.frames[0].module or "")]
    assert any("main.readClock" in stack.functions for stack in in_vdso)


@pytest.mark.runtimes
def test_samples_of_gos_own_formatter(daemon, scratch):
    root = go.toolchain(MATRIX[-1]).parents[1]
    command = [root / "bin/gofmt", "-l", root / "src/net", root / "src/runtime", root / "src/math"]
    rows, _ = stackctl.totals(daemon, "profile", scratch, "--frequency", 1999, "--", *command)
    ends = Counter()
    for row in rows:
        ends[row.end] += row.values.samples
    print(dict(ends))
    assert ends["complete"] >= 0.995 * ends.total()
    assert stackctl.sum_under(rows, "main.processFile", "samples")


def numbered(count, width):
    return {f"k{i:0{width - 1}}": f"v{i:0{width - 1}}" for i in range(count)}


@builds("stripped", "cgo-pie", shared=["plugin", "plugins", "linkshared"])
def test_labels(client, spawn, version, kind):
    stacks, _ = go.run(client, spawn, go.build(version, kind), "labels", LABELLED)
    none, few, other, many, long, nul, *sixteen, growing = stacks
    assert none.labels == {}
    assert few.labels == {"otel.traceid": TRACE_ID, "user": "zoë", "empty": ""}
    assert other.labels == {"otel.traceid": "other"}
    assert many.labels.pop("otel.traceid") == TRACE_ID
    assert len(many.labels) >= 16 and many.labels.items() <= numbered(100, 64).items()
    assert (long.labels, nul.labels) == ({"long": "x" * 511}, {"nul": "a"})
    assert [stack.labels for stack in sixteen] == [numbered(16, 64)] * 4
    assert len({stack.canonical_id or stack.id for stack in sixteen}) == 1
    assert growing.labels == numbered(27, 8)


def test_labels_are_off_by_default(client, spawn):
    stacks, _ = go.run(client, spawn, go.build("debian", "stripped"), "labels", PROBE)
    assert stacks and not any(stack.labels for stack in stacks)


@pytest.mark.parametrize(
    "options, cuts",
    [
        (["--labels"], [False] * 3 + [True] * 3 + [False] * 5),
        (["--label", f"otel.traceid={TRACE_ID}"], [False, True]),
        (["--label", f"otel.traceid={TRACE_ID}", "--label", "empty="], [False]),
        (["--label", f"otel.traceid={TRACE_ID[:-1]}"], []),
    ],
)
def test_stackctl_filters_by_label_and_flags_cuts(daemon, spawn, scratch, options, cuts):
    process = spawn([go.build("debian", "stripped"), "labels"], held=False)
    process.wait_stopped()
    target = ["--socket", daemon.socket, "--pid", process.pid, *options]
    tracer = stackctl.Tracer(spawn, scratch, "tracepoint:syscalls:sys_enter_getpgid", *target)
    tracer.wait_ready()
    process.run()
    assert [event.labels_cut for event in tracer.finish()] == cuts


def test_stackctl_refuses_a_label_without_a_value():
    result = stackctl.run("trace", "rawtracepoint:sys_enter", "--label", "key", status=2)
    assert "KEY=VALUE" in result.stderr


def changed(program, scratch, pattern, replacement):
    content, count = re.subn(pattern, replacement, program.read_bytes(), flags=re.S)
    assert count
    (scratch / "changed").write_bytes(content)
    (scratch / "changed").chmod(0o755)
    return scratch / "changed"


def claiming(program, scratch, version):
    """The text takes the place of the list of modules too, which the program has elsewhere."""
    text = bytes([len(version)]) + version.encode()
    pattern = rb"(\xff Go buildinf:.{18})\x08go1.{%d}" % (len(text) - 4)
    return changed(program, scratch, pattern, lambda found: found[1] + text)


def refusals(daemon, program, *arguments):
    """The stacks at the program's probes, and stackctl's lines about runtimes."""
    options = ["--socket", daemon.socket, "-f", "json", "--lines", "--", program, *arguments]
    out = daemon.folder / "events.json"
    result = stackctl.run("trace", "tracepoint:syscalls:sys_enter_getpgid", "-o", out, *options)
    return stackctl.parse(out.read_text()), [
        it for it in result.stderr.splitlines() if UNREAD in it
    ]


@pytest.mark.parametrize(
    "version, claim",
    [
        pytest.param("debian", "go1.99.1", marks=ARM64),
        ("debian", "go1.28-devel_1f2e3d4c Mon Jan 4 12:00:00 2027 +0000"),
        pytest.param(MATRIX[-1], "go1.99.1", marks=pytest.mark.runtimes),
        pytest.param(MATRIX[-1], "go1.12.1", marks=pytest.mark.runtimes),
    ],
)
def test_the_versions_number_does_not_matter(lines_client, spawn, scratch, version, claim):
    program = claiming(go.build(version, "cgo-pie"), scratch, claim)
    stacks, expected = go.run(lines_client, spawn, program, "calls", PROBE)
    assert [go.callers(stack) for stack in stacks] == expected != []
    stacks, _ = go.run(lines_client, spawn, program, "foreign", PROBE)
    stacks, _ = go.run(lines_client, spawn, program, "labels", LABELLED)
    assert {stack.end for stack in stacks} == {"complete"}
    assert {"otel.traceid": "other"} in [stack.labels for stack in stacks]


@on_arm64
def test_unknown_structures_leave_the_names_up_to_a_switch(lines_client, spawn, scratch):
    program = changed(go.build("debian", "cgo-pie"), scratch, rb"\x06vdsoSP", b"\x06vdsoXX")
    stacks, expected = go.run(lines_client, spawn, program, "calls", LABELLED)
    assert [go.callers(stack) for stack in stacks] == expected != []
    stacks, _ = go.run(lines_client, spawn, program, "foreign", LABELLED)
    assert {stack.end for stack in stacks} == {"runtime_unsupported"}
    ends = [stack.functions[-1] for stack in stacks[len(expected) :]]
    assert ends == ["runtime.cgocallback", "runtime.asmcgocall"] * 2


def test_unknown_table_is_refused_and_named(daemon, scratch):
    program = claiming(go.build("debian", "plain"), scratch, "go1.28-devel_1f2e3d4c Mon Jan 4")
    program = changed(program, scratch, rb"\xf0(\xff\xff\xff\0\0[\x01\x04]\x08)", rb"A\1")
    offset = elf.offset_of(program, "runtime.moduledataverify1")  # Go checks the magic too
    with open(program, "r+b") as file:
        os.pwrite(file.fileno(), machine.ARCH.RETURN, offset)
    events, said = refusals(daemon, program, "calls", "at-once")
    assert {event.end for event in events} == {"runtime_unsupported"}
    assert "go" not in {frame.kind for event in events for frame in event.frames}
    assert "main.calls" in stackctl.functions(events[0])
    assert said == [f"stackctl: {program} runs Go 1.28-devel_1f2e3d4c, {UNREAD}"]


@pytest.mark.runtimes
@pytest.mark.parametrize("mode", ["exe", "pie"])
@pytest.mark.parametrize("version", ["1.12", "1.13", "1.17", "1.18"])
def test_old_versions_are_refused_and_named(daemon, scratch, version, mode):
    (scratch / "old.go").write_text(OLD_PROGRAM)
    env = {
        "PATH": "/usr/bin",
        "GOCACHE": str(machine.BUILD / "go-cache-old"),
        "CC": "gcc",
        "GOPATH": str(scratch / "path"),
    }
    command = [go.toolchain(version), "build", f"-buildmode={mode}", "-ldflags=-s -w", "old.go"]
    machine.run(command, cwd=scratch, env=env, timeout=runtimes.INSTALL_TIMEOUT)
    release = machine.run([command[0], "version"], env=env).stdout.split()[2].removeprefix("go")
    [event], said = refusals(daemon, scratch / "old")
    known = "(version unknown)" if version == "1.12" else release
    assert said == [f"stackctl: {scratch}/old runs Go {known}, {UNREAD}"]
    assert event.end == "runtime_unsupported"
    assert ("main.main" in stackctl.functions(event)) == (version == "1.18")


@builds("cgo", matrix="cgo-pie-symbols")
def test_scribbling_over_g_and_labels_hurts_nobody(client, spawn, version, kind):
    program = go.build(version, kind)
    stacks, _ = go.run(client, spawn, program, "scribble", LABELLED)
    assert len(stacks) == 400
    assert {stack.end for stack in stacks[0::2]} == {"complete"}
    assert all(go.has_in_order(stack, "c_scribble", "runtime.asmcgocall") for stack in stacks[1::2])
    assert "runtime_unreadable" in {stack.end for stack in stacks[1::2]}
    stacks, _ = go.run(client, spawn, program, "labels", LABELLED)
    assert stacks[401].labels["otel.traceid"] == TRACE_ID
