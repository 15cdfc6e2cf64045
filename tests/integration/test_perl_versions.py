"""The newest Perl from conda-forge, and the interpreters whose paths are in $STACKD_PERLS.

conda-forge has no other version since 5.32, and no build without threads. The variable is a list
like PATH. Each interpreter needs its headers, in a folder CORE under @INC.
"""

import os

import pytest
from harness import runtimes, workloads
from harness.probes import uprobe
from perl_support import (
    check_nested_samples,
    check_samples,
    check_scenes,
    check_scribbling,
    perl_frames,
)

pytestmark = pytest.mark.runtimes

RUNTIMES = ["perl"]
VERSIONS = ["5.44.0"]
PATHS = [path for path in os.environ.get("STACKD_PERLS", "").split(":") if path]


def from_conda(version):
    return runtimes.install(f"perl={version}") / "bin" / "perl"


@pytest.fixture(params=VERSIONS + PATHS)
def perl(request):
    return from_conda(request.param) if request.param in VERSIONS else request.param


def test_frames_equal_callers(client, perl):
    check_scenes(client, perl)


def test_samples_are_complete(client, perl):
    check_samples(client, perl, 3000)


def test_samples_of_nested_callbacks_are_in_order(client, perl):
    check_nested_samples(client, perl, 3000)


def test_scribbling_hurts_only_its_own_stacks(client, perl):
    check_scribbling(client, perl)


def test_older_version_is_unsupported(client):
    argv = [from_conda("5.32.1"), "-e", "getpgrp"]
    [stack] = client.trace(argv, uprobe(workloads.LIBC, "getpgid"), watch=True, loaded=True)
    assert (stack.end, perl_frames(stack)) == ("runtime_unsupported", [])
