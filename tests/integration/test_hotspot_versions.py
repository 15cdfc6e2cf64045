"""HotSpot's versions from conda-forge."""

import zipfile

import pytest
from harness import runtimes
from harness.processes import Process
from hotspot_support import (
    SCENES,
    assert_complete_and_named,
    check_churn,
    check_scenes,
    check_server,
    sample,
)

pytestmark = pytest.mark.runtimes

RUNTIMES = ["java"]
VERSIONS = [11, 17, 21, 25]
FIRST_WITH_VIRTUAL_THREADS = 21


def home(version):
    return runtimes.install(f"openjdk={version}") / "lib" / "jvm"


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def java(version):
    return home(version) / "bin" / "java"


@pytest.mark.parametrize("flags", [[], ["-XX:TieredStopAtLevel=1"]], ids=["c2", "c1"])
def test_frames_equal_stack_traces(client, version, java, flags):
    scenes = SCENES + ["virtual"] * (version >= FIRST_WITH_VIRTUAL_THREADS)
    check_scenes(client, java, *flags, scenes=scenes)


def test_samples_of_a_server_are_complete(client, cgroup, java):
    check_server(client, cgroup, java, 6000)


def test_samples_of_javac_are_complete(client, cgroup, version, scratch):
    """It compiles its own java.util and the packages below that, from start to exit."""
    with zipfile.ZipFile(home(version) / "lib" / "src.zip") as archive:
        names = [it for it in archive.namelist() if it.startswith("java.base/java/util/")]
        archive.extractall(scratch, names)
    options = ["--patch-module", "java.base=java.base", "-nowarn", "-d", "classes"]
    sources = [name for name in names if name.endswith(".java")]
    argv = [home(version) / "bin" / "javac", "-J-XX:-UsePerfData", *options, *sources]
    with Process(argv, held=False, cgroup=cgroup, cwd=scratch) as process:
        stacks = sample(client, cgroup, process, 60_000)
        assert process.poll() == 0
    assert_complete_and_named(stacks, "com.sun.tools.javac.comp.Attr.attribClass")


def test_churn_gives_no_impossible_calls(client, cgroup, java, scratch):
    check_churn(client, cgroup, java, 6000, scratch)
