"""PHP's versions from conda-forge, and the installations that $STACKD_PHPS names.

The variable is a list like PATH, of the installations' bin/php-config.
"""

import os

import pytest
from harness import interpreters, runtimes
from php_support import (
    MODES,
    Php,
    check_command_line_code,
    check_derived_layout,
    check_samples,
    check_scenes,
    php_frames,
    run_scenes,
)

pytestmark = pytest.mark.runtimes

RUNTIMES = ["php"]
VERSIONS = ["8.5.4", "8.5.9"]
PATHS = [path for path in os.environ.get("STACKD_PHPS", "").split(":") if path]


def install(version):
    return Php(runtimes.install(f"php={version}") / "bin" / "php-config")


@pytest.fixture(params=VERSIONS + PATHS)
def php(request):
    return install(request.param) if request.param in VERSIONS else Php(request.param)


@pytest.mark.parametrize("mode", MODES)
def test_frames_equal_backtraces(client, php, mode):
    check_scenes(client, php, mode)


@pytest.mark.parametrize("mode", ["plain", "tracing_jit", "function_jit"])
def test_samples_are_complete(client, php, mode):
    check_samples(client, php, mode, 3000)


def test_code_on_the_command_line_keeps_its_outermost_frames(client, php):
    check_command_line_code(client, php)


def test_layout_is_derived_from_the_code(client, scratch):
    check_derived_layout(client, install(VERSIONS[-1]), scratch)


def test_scribbling_hurts_only_its_own_stacks(client, php):
    first, *_, last = run_scenes(client, php, ["scribble"])
    interpreters.assert_equal_to_reports([first, last], "php")


def test_older_version_is_unsupported(client):
    for stack, _ in run_scenes(client, install("8.1.13"), ["closures"]):
        assert (stack.end, php_frames(stack)) == ("runtime_unsupported", [])
