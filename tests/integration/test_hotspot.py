"""Debian's HotSpot."""

import re

import pytest
from harness import machine
from hotspot_support import (
    SCENES,
    check_churn,
    check_scenes,
    check_server,
    debians,
    java_frames,
    run_scenes,
)

RUNTIMES = ["java"]


@pytest.fixture
def java():
    return debians("java")


@pytest.mark.every_kernel
def test_frames_equal_stack_traces(client, java):
    if machine.GUEST:
        flags = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        check_scenes(client, java, *flags, scenes=["calls", "passes"], rounds=1000)
    else:
        check_scenes(client, java)


def test_frames_of_the_first_compiler(client, java):
    check_scenes(client, java, "-XX:TieredStopAtLevel=1", rounds=1000)


def test_without_flags_only_hidden_frames_are_added(client, java):
    hidden = re.compile(r"\$\$Lambda|LambdaForm\$|\$Holder\.")
    for _, expected, stack in run_scenes(client, java, SCENES, rounds=0):
        assert [it for it in java_frames(stack) if not hidden.search(it[0])] == expected
        assert stack.end == "complete"


def test_samples_of_a_server_are_complete(client, cgroup, java):
    check_server(client, cgroup, java, 3000)


def test_churn_gives_no_impossible_calls(client, cgroup, java, scratch):
    check_churn(client, cgroup, java, 3000, scratch)
