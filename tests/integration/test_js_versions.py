"""Each supported Node.js, from conda-forge."""

import js_support
import pytest
from harness.runtimes import install

RUNTIMES = ["js", "jit"]
VERSIONS = ["18", "20", "22", "24", "25", "26"]
WITH_MAGLEV = ["24", "25", "26"]
EXPORT_BUILTINS = ["18", "20", "22"]
SAMPLES = 6000

pytestmark = pytest.mark.runtimes


@pytest.fixture(params=VERSIONS)
def node(request):
    return install(f"nodejs={request.param}") / "bin" / "node"


def test_frames_equal_error_stack(make_client, node):
    for flags, rounds in js_support.TIERS.values():
        js_support.check_scenes(make_client(lines=True), node, flags, rounds)
    js_support.check_moves(make_client(lines=True), node)


@pytest.mark.parametrize("node", WITH_MAGLEV, indirect=True)
def test_maglev(make_client, node):
    flags = ["--maglev", "--no-turbofan", "--no-concurrent-recompilation"]
    js_support.check_scenes(make_client(lines=True), node, flags, 2000)


def test_stripped(request, make_client, node, scratch):
    has_names = request.node.callspec.params["node"] in EXPORT_BUILTINS
    js_support.check_stripped(make_client, node, scratch, has_names)


def test_samples(make_client, node):
    for program in js_support.PROGRAMS:
        js_support.check_program(make_client(lines=True), node, program, SAMPLES)
    js_support.check_churn(make_client(lines=True), node, SAMPLES)
