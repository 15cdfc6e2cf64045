"""Versions of language runtimes from conda-forge, installed on demand with micromamba.

    @pytest.mark.runtimes
    @pytest.mark.parametrize("version", ["3.12.11", "3.13.5"])
    def test_version(client, version):
        python = install(f"python={version}") / "bin" / "python"

Tests with that marker run only with pytest's `--runtimes`, which deselects all others. Those
with the marker `installs` run by default. Without micromamba a test skips, which fails it in CI.
What is installed stays in $STACKD_RUNTIMES, or else in the folder `runtimes` of the build.
"""

import fcntl
import os
import re
import shutil
from pathlib import Path

import pytest

from . import machine

FOLDER = Path(os.environ.get("STACKD_RUNTIMES") or machine.BUILD / "runtimes").resolve()
INSTALL_TIMEOUT = 900

# Marks a test for which CI has no time. The arm64 guest has no run with --runtimes.
NOT_IN_CI = pytest.mark.slow if machine.GUEST == "arm64" else pytest.mark.runtimes


def _create(prefix, specs):
    micromamba = shutil.which("micromamba")
    if not micromamba:
        pytest.skip(f"micromamba is not in PATH, and is needed to install {' '.join(specs)}")
    shutil.rmtree(prefix, ignore_errors=True)
    options = ["--yes", "--quiet", "--no-pyc", "--override-channels", "--channel", "conda-forge"]
    places = ["--root-prefix", FOLDER / "micromamba", "--prefix", prefix]
    machine.run([micromamba, "create", *options, *places, *specs], timeout=INSTALL_TIMEOUT)


def unpack(suite, package):
    """The root of a package of another release of Debian, whose programs run from there."""
    root = FOLDER / f"{suite}-{package}"
    machine.run(
        [machine.ROOT / "tests/vm/fetch-tools", suite, root, package], timeout=INSTALL_TIMEOUT
    )
    return root


def install(*specs):
    """The prefix that holds these packages, given as micromamba takes them."""
    prefix = FOLDER / re.sub(r"[^\w.]+", "-", " ".join(specs))
    finished = prefix / ".installed"
    if not finished.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with open(f"{prefix}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not finished.exists():
                _create(prefix, specs)
                finished.touch()
    return prefix
