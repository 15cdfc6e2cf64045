"""Debian's LuaJIT: a stripped program, a stripped library, and programs that link it statically."""

import shutil

import pytest
from harness import workloads
from luajit_support import (
    MODES,
    SCRIPTS,
    check_scenes,
    check_traces,
    lua_frames,
    run_scenes,
    sample,
)
from refusal_support import patch

RUNTIMES = ["lua"]
SOME_SCENES = ["calls", "callbacks", "coroutines", "metamethods", "varargs"]


def luajit(mode="traced"):
    return [workloads.tool("luajit"), *MODES[mode]]


def host(*flags):
    return workloads.build(SCRIPTS / "host.c", SCRIPTS / "probe.c", flags=flags)


def kinds_and_names(stack, *natives):
    return [it.function for it in stack.frames if it.kind == "lua" or it.function in natives]


@pytest.mark.parametrize("mode", ["interpreted", "eager"])
def test_frames_equal_backtraces(client, mode):
    check_scenes(client, luajit(mode))


@pytest.mark.every_kernel
def test_frames_equal_backtraces_in_short(client):
    check_scenes(client, luajit(), [*SOME_SCENES, "ffi_callbacks", "stitched"])


@pytest.mark.every_kernel
def test_calls_that_traces_inline(client):
    check_traces(client, workloads.tool("luajit"))


def test_library(client):
    program = host("-lluajit-5.1")
    check_scenes(client, [program], SOME_SCENES, probed=program)


def test_stripped_program_that_exports_nothing(client, scratch):
    program = scratch / "host"
    shutil.copy(host("-l:libluajit-5.1.a", "-lm"), program)
    workloads.run_compiler(["strip", "--keep-symbol=lua_probe", program])
    check_scenes(client, [program], SOME_SCENES, probed=program)


def test_frames_come_between_the_native_ones(client):
    [stack, *_] = check_scenes(client, luajit(), ["callbacks"])
    anonymous = lua_frames(stack)[4][0]
    assert kinds_and_names(stack, "lua_probe", "probe_call", "lua_pcall") == [
        *["lua_probe", "report", "leaf", lua_frames(stack)[2][0], "probe_call", "call", anonymous],
        *["probe_call", "call", lua_frames(stack)[6][0], "main chunk", "lua_pcall"],
    ]


def test_process_that_is_not_published_has_its_frames(daemon, client, make_client):
    def outrun_the_daemon(process):
        with daemon.paused():
            process.release()
            process.wait_stopped()

    check_scenes(client, luajit(), ["calls"])
    client.detach()
    client = make_client()
    scenes = ["callbacks", "ffi_callbacks", "pause"]
    stacks = check_scenes(client, luajit(), scenes, watch=False, between=outrun_the_daemon)
    assert client.counters()["deferred"] == len(stacks)


def test_repeated_stack_keeps_its_id(client):
    ids = [it.canonical_id for it in check_scenes(client, luajit(), ["varargs"] * 3)]
    assert len(set(ids)) == 2 and ids == ids[:2] * 3


def test_stack_that_is_too_deep_keeps_its_innermost_frames(client):
    [(stack, expected)] = run_scenes(client, luajit("interpreted"), ["too_deep"])
    frames = lua_frames(stack)
    assert stack.end == "max_depth"
    assert len(frames) > 1000 and frames == expected[: len(frames)]


@pytest.mark.parametrize("way", ["mixed", pytest.param("flushing", marks=pytest.mark.runtimes)])
def test_samples_are_complete(client, way):
    sample(client, luajit(), way, 2000)


def test_samples_in_code_that_is_replaced_have_its_own_name(client):
    frames = [
        it for stack in sample(client, luajit(), "reloading", 1000) for it in lua_frames(stack)
    ]
    loaded = [(name, file) for name, file, _ in frames if file[0] == "f" and name != "main chunk"]
    assert loaded and all(name == file for name, file in loaded)


def test_build_with_another_layout_is_refused(client, scratch):
    """The copy does the same, but does not show where a trace has its code."""
    program = scratch / "luajit"
    shutil.copy(workloads.tool("luajit"), program)
    # mov rax, [rcx + rax * 8], and then mov rax, [rax + 0x58]; the copy goes through rcx
    patch(program, bytes.fromhex("488b04c1488b4058"), bytes.fromhex("488b0cc1488b4158"))
    for stack, _ in run_scenes(client, [program], ["calls"]):
        assert (stack.end, lua_frames(stack)) == ("runtime_unsupported", []), stack
