"""HotSpot's versions from conda-forge and Debian unstable."""

import pytest
from harness import machine, runtimes
from harness.probes import syscall
from hotspot_support import (
    CARRIER,
    COMPILE_AT_ONCE,
    NEWEST,
    SCENES,
    SHOW_HIDDEN,
    SOURCES,
    assert_complete_and_named,
    assert_equal_to_trace,
    check_churn,
    check_edges,
    check_javac,
    check_moved_lines,
    check_scenes,
    check_server,
    classes,
    java_frames,
    jdk,
    run_scenes,
    sample,
    started,
    stripped,
)

pytestmark = pytest.mark.runtimes

RUNTIMES = ["java"]
VERSIONS = [11, 17, 21, 25, 26, NEWEST]
FIRST_WITH_VIRTUAL_THREADS = 21


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def java(version):
    return jdk(version)


@pytest.mark.parametrize("flags", [[], ["-XX:TieredStopAtLevel=1"]], ids=["c2", "c1"])
def test_frames_equal_stack_traces(daemon, client, version, java, flags):
    scenes = SCENES + ["virtual"] * (version >= FIRST_WITH_VIRTUAL_THREADS)
    check_scenes(client, java, *flags, scenes=scenes, daemon=daemon)


def test_reloaded_class_has_its_own_lines_and_file(daemon, client, java):
    check_moved_lines(daemon, client, java)


@pytest.mark.parametrize("flags", [[], ["-XX:TieredStopAtLevel=1"]], ids=["c2", "c1"])
def test_samples_in_prologues_and_epilogues(client, cgroup, java, flags):
    check_edges(client, cgroup, java, *flags)


def test_intrinsic_of_method_handles_has_a_name_and_no_file(client, cgroup, java):
    flags = ["-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:-Inline"]
    with started(java, *flags, "Handles", cgroup=cgroup) as process:
        stacks = sample(client, cgroup, process, 500)
    frames = {frame for stack in stacks for frame in java_frames(stack)}
    assert all(name for name, _, _ in frames)
    assert {file for name, file, _ in frames if name.endswith(".invokeBasic")} == {None}


def test_samples_of_a_server_are_complete(client, cgroup, java):
    check_server(client, cgroup, java, 6000)


@pytest.mark.parametrize("version", [11, 17, 21, 25])  # these come with their sources
def test_samples_of_javac_are_complete(client, cgroup, java, scratch):
    check_javac(client, cgroup, java, scratch)


def test_samples_of_a_database_are_complete(client, cgroup, scratch):
    jar = runtimes.unpack("unstable", "libh2-java") / "usr/share/java/h2.jar"
    arguments = ["-cp", f"{classes()}:{jar}", "Database", f"jdbc:h2:{scratch}/sales"]
    with started(jdk(NEWEST), *arguments, cgroup=cgroup) as process:
        stacks = sample(client, cgroup, process, 10_000)
        assert process.poll() is None
    assert_complete_and_named(stacks, "org.h2.command.Command.executeQuery", 0.995)
    for stack in stacks:
        names = [name for name, _, _ in java_frames(stack)]
        if stack.end == "complete" and any(name.startswith("org.h2.") for name in names):
            assert names[-1].endswith(".run"), str(stack)


def test_churn_gives_no_impossible_calls(client, cgroup, java, scratch):
    check_churn(client, cgroup, java, 6000, scratch)


@pytest.mark.parametrize(
    "flag",
    ["-UseCompressedOops", "+UseCompactObjectHeaders", "+PreserveFramePointer"],
)
def test_other_layouts(client, flag):
    check_scenes(client, jdk(25), f"-XX:{flag}", scenes=["calls", "virtual"])


def test_foreign_calls_in_both_directions(client, scratch):
    """Java's own trace goes on past an upcall too."""
    java, path = jdk(25), ["-cp", f"{classes()}:{scratch}"]
    source = SOURCES / "since_22" / "Foreign.java"
    machine.run([java.with_name("javac"), *path, "-d", scratch, source])
    check_scenes(client, java, *path, scenes=["Foreign"])


def test_jdk_23_has_its_own_place_for_metadata(client):
    check_scenes(client, jdk(23), scenes=["calls", "deoptimised", "virtual"])


COLLECTORS = {
    **{name: [f"+Use{name}GC"] for name in ("Serial", "Parallel", "G1")},
    # These move as many objects as they can.
    "Shenandoah": ["+UseShenandoahGC", "ShenandoahGCHeuristics=aggressive"],
    "Z": ["+UseZGC", "ZFragmentationLimit=0"],
    "generational Z": ["+UseZGC", "ZFragmentationLimit=0", "+ZGenerational"],
}


@pytest.mark.parametrize(
    "version, collector",
    [(21, "Z"), (21, "generational Z"), (25, "Z"), (26, "Z"), (21, "Shenandoah")]
    + [(NEWEST, name) for name in COLLECTORS if name != "generational Z"],
)
@pytest.mark.parametrize("moves", [False, True], ids=["still", "moved"])
def test_virtual_thread_under_each_collector(client, java, collector, moves, monkeypatch):
    """In JDK 21, ZGC has no generations by default."""
    if moves:
        monkeypatch.setenv("PROBE_COLLECTS", "1")
    flags = ["-Xmx64m", *(f"-XX:{it}" for it in COLLECTORS[collector])]
    check_scenes(client, java, *flags, scenes=["virtual"])


@pytest.mark.parametrize("version", [21, 25, NEWEST])
def test_stripped_vm_admits_that_frames_on_the_heap_are_missing(client, version, java, scratch):
    flags = [*SHOW_HIDDEN, *COMPILE_AT_ONCE]
    results = run_scenes(client, stripped(java, scratch), ["virtual"], *flags)
    assert results[0].stack.end == "complete"
    assert results[1].stack.end == "runtime_unreadable"
    assert (CARRIER in results[1].stack.functions) == (version >= 27)
    for probed in results:
        assert java_frames(probed.stack)[:3] == probed.expected[:3]
        if probed.stack.end == "complete":
            assert_equal_to_trace(probed)


def test_older_version_is_unsupported(daemon, client):
    argv = [runtimes.install("openjdk=8") / "bin" / "java", "-XX:-UsePerfData", "-version"]
    stacks = client.trace(argv, syscall("write"), watch=True)
    assert "runtime_unsupported" in {stack.end for stack in stacks}
    assert not any(java_frames(stack) for stack in stacks)
    assert "1.8.0_" in daemon.log
