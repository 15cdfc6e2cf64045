"""Debian's HotSpot."""

import re

import pytest
from harness import machine
from harness.probes import uprobe
from harness.runtimes import NOT_IN_CI
from hotspot_support import (
    COMMON,
    NEWEST,
    PIPES,
    SCENES,
    SHOW_HIDDEN,
    assert_equal_to_trace,
    check_churn,
    check_edges,
    check_moved_lines,
    check_scenes,
    check_server,
    classes,
    debians,
    java_frames,
    jdk,
    library,
    parse_report,
    run_scenes,
)

pytestmark = [pytest.mark.arm64, pytest.mark.slow]

RUNTIMES = ["java"]
STARTS = [("installed", [])]
if not machine.GUEST:  # this one has a second thread before it has an interpreter
    STARTS.append(pytest.param(NEWEST, ["-XX:+UseZGC"], marks=pytest.mark.runtimes))


@pytest.fixture
def java():
    return debians("java")


@pytest.mark.every_kernel
def test_frames_equal_stack_traces(daemon, client, java):
    if machine.GUEST == "arm64":
        sooner = ["quiet", "CompileThresholdScaling,Scenes*::*,0.05"]
        flags = ["-XX:-TieredCompilation", *(f"-XX:CompileCommand={it}" for it in sooner)]
        check_scenes(client, java, *flags, rounds=1000)
    elif machine.GUEST:
        flags = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        check_scenes(client, java, *flags, scenes=["calls", "passes"], rounds=1000, daemon=daemon)
    else:
        check_scenes(client, java, daemon=daemon)


@NOT_IN_CI
def test_frames_of_the_first_compiler(client, java):
    check_scenes(client, java, "-XX:TieredStopAtLevel=1", rounds=1000)


def test_without_flags_only_hidden_frames_are_added(client, java):
    hidden = re.compile(r"\$\$Lambda|LambdaForm\$|\$Holder\.|HandleAccessor\.invokeImpl")
    for _, expected, stack in run_scenes(client, java, SCENES, rounds=0):
        assert [it for it in java_frames(stack) if not hidden.search(it[0])] == expected
        assert stack.end == "complete"


def test_repeated_stack_keeps_its_id(client, java):
    first, second = run_scenes(client, java, ["calls"], rounds=0)
    assert first.stack.canonical_id == second.stack.canonical_id


def test_reloaded_class_has_its_own_lines_and_file(daemon, client, java):
    check_moved_lines(daemon, client, java)


@pytest.mark.parametrize("batched", [False, True])
def test_names_outlive_the_vm(daemon, make_client, java, batched):
    client = make_client(daemon, batched=batched)
    check_scenes(client, java, "-XX:TieredStopAtLevel=1", rounds=1000, daemon=daemon)


def test_long_name_is_cut_and_marked(client, java):
    results = run_scenes(client, java, ["Copies$LongName"], rounds=0)
    names = [java_frames(probed.stack)[2][0] for probed in results]
    assert names == [f"Copies$Original.{it}" for it in ("ö" * 512, "ö" * 510 + "...")]


def test_deferred_stacks_have_java_frames(daemon, client, java, monkeypatch):
    monkeypatch.setenv("PROBE_MAPS_CODE", "1")
    options = {"scenes": ["calls", "passes"], "rounds": 1000, "daemon": daemon}
    check_scenes(client, java, "-XX:TieredStopAtLevel=1", **options)
    assert client.counters()["deferred"] == len(client.calls())


@pytest.mark.new_daemon
@pytest.mark.parametrize("version, flags", STARTS)
def test_vm_that_is_watched_from_its_exec_gets_attached(client, spawn, version, flags):
    """The daemon first looks while libjvm is being loaded, and its tables are not filled."""
    probe, scene = uprobe(library(), "java_probe"), ["Scenes", library(), 0, "names"]
    process = spawn([jdk(version), *COMMON, *flags, "-cp", classes(), *scene], **PIPES)
    client.follow(process.pid)
    client.watch(process.pid)
    client.attach(probe)
    process.release()
    assert process.stdout.readline() == "ready\n"
    client.watch(process.pid)
    print(file=process.stdin, flush=True)
    _, expected = parse_report(process.stdout.readline())
    client.wait_for_calls(1)
    [stack] = client.stacks()
    assert (stack.end, java_frames(stack)[:3]) == ("complete", expected[:3])


def test_unseen_runtime_is_not_ready_at_first(make_client, make_daemon, java):
    client = make_client(make_daemon())
    [first] = run_scenes(client, java, ["names"], rounds=0, prepare=lambda process: None)
    assert (first.stack.end, java_frames(first.stack)) == ("runtime_not_ready", [])


def test_scribbling_hurts_only_its_own_stacks(client, java, monkeypatch):
    monkeypatch.setenv("PROBE_SCRIBBLES", "1")
    flags = [*SHOW_HIDDEN, "-Xbatch", "-XX:TieredStopAtLevel=1"]
    for probed in run_scenes(client, java, ["names"], *flags, rounds=1000):
        assert_equal_to_trace(probed)
    assert "runtime_unreadable" in {stack.end for stack in client.stacks()}
    assert all(stack.functions[0] == "java_probe" for stack in client.stacks())


def test_samples_in_prologues_and_epilogues(client, cgroup, java):
    check_edges(client, cgroup, java)


@NOT_IN_CI
def test_samples_of_a_server_are_complete(client, cgroup, java):
    check_server(client, cgroup, java, 3000)


@NOT_IN_CI
def test_churn_gives_no_impossible_calls(client, cgroup, java, scratch):
    check_churn(client, cgroup, java, 3000, scratch)
