"""conda-forge's builds of LuaJIT and of OpenResty's fork."""

import pytest
from harness import runtimes
from luajit_support import MODES, check_scenes, check_traces, sample
from test_luajit_steps import check_steps

RUNTIMES = ["lua"]

pytestmark = pytest.mark.runtimes


@pytest.fixture(params=["luajit=2.1.1744318430", "luajit-openresty=2.1_20260415"])
def program(request):
    return runtimes.install(request.param) / "bin" / "luajit"


@pytest.mark.parametrize("mode", ["interpreted", "eager"])
def test_frames_equal_backtraces(client, program, mode):
    check_scenes(client, [program, *MODES[mode]])


def test_calls_that_traces_inline(client, program):
    check_traces(client, program)


def test_samples_are_complete(client, program):
    sample(client, [program], "flushing", 3000)


@pytest.mark.parametrize("mode", ["interpreted", "traced"])
def test_every_instruction_has_its_callers(make_client, spawn, program, mode):
    check_steps(make_client(lines=True), spawn, program, mode)
