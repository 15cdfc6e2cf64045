"""Ruby's versions from conda-forge. Its 3.2 is built without YJIT."""

import pytest
from harness import machine, runtimes
from ruby_support import YJIT, check_generated_code, check_samples, check_scenes, check_scribbling

pytestmark = pytest.mark.runtimes

RUNTIMES = ["ruby"]
VERSIONS = ["3.2.2", "3.3.6", "3.4.8", "4.0.6"]
EARLIEST = ["3.1.0", "3.3.3", "3.4.1", "4.0.2"]


@pytest.fixture(params=VERSIONS)
def ruby(request):
    return runtimes.install(f"ruby={request.param}") / "bin" / "ruby"


def with_yjit(test):
    return pytest.mark.parametrize("ruby", VERSIONS[1:], indirect=True)(test)


def test_frames_equal_backtraces(client, ruby):
    check_scenes(client, ruby)


@pytest.mark.parametrize("ruby", EARLIEST, indirect=True)
def test_one_layout_serves_a_series(client, ruby):
    check_scenes(client, ruby)


@with_yjit
def test_frames_of_yjit(client, ruby):
    check_scenes(client, ruby, flags=YJIT)


@with_yjit
def test_yjit_with_frame_pointers(client, ruby):
    check_scenes(client, ruby, ["classes", "passes"], flags=[*YJIT, "--yjit-perf=fp"])


@with_yjit
def test_other_generated_code_is_not_taken_for_yjit(client, ruby):
    check_generated_code(client, ruby, YJIT)


@with_yjit
def test_threads_that_share_native_ones(client, ruby):
    check_scenes(client, ruby, ["threads", "fibers"], env={"RUBY_MN_THREADS": "1"})


def test_stripped_library(client, ruby, scratch):
    """Ruby looks for its standard library beside libruby."""
    folder, copy = ruby.parents[1] / "lib", scratch / "lib" / "unnamed.so"
    copy.parent.mkdir()
    (copy.parent / "ruby").symlink_to(folder / "ruby")
    machine.run(["strip", "-o", copy, folder / "libruby.so"])
    env = {"LD_PRELOAD": str(copy), "LD_LIBRARY_PATH": str(folder)}
    stacks = check_scenes(client, ruby, ["classes", "passes"], env=env)
    assert str(copy) in {frame.module for frame in stacks[0].frames}


def test_samples_are_complete(client, ruby):
    check_samples(client, ruby, 3000)


@with_yjit
def test_samples_of_yjit_are_complete(client, ruby):
    check_samples(client, ruby, 6000, ["--yjit"])


def test_scribbling_hurts_only_its_own_stacks(client, ruby):
    check_scribbling(client, ruby)
