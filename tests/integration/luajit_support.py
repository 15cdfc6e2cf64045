"""Checks that any LuaJIT must pass. Expected frames are what its own lua_getinfo() says."""

import os

from harness import interpreters, workloads
from harness.probes import uprobe
from harness.processes import Process

SCRIPTS = workloads.SOURCES / "lua"
SCENES = ["calls", "varargs", "tail_calls", "protected", "metamethods", "callbacks", "chunks"]
SCENES += ["ffi_callbacks", "coroutines", "other_vm", "reuse", "recursion", "stitched"]
MODES = {"interpreted": ["-joff"], "traced": [], "eager": ["-Ohotloop=1", "-Ohotexit=1"]}


def module():
    return workloads.build(SCRIPTS / "probe.c", flags=["-shared", "-fPIC"], name="probe.so")


def environment():
    return {**os.environ, "LUA_CPATH": f"{module().parent}/?.so"}


def lua_frames(stack):
    return interpreters.frames_of(stack, "lua")


def run_scenes(client, command, scenes, probed=None, **options):
    argv = [*command, SCRIPTS / "scenes.lua", *scenes]
    probe = uprobe(probed or module(), "lua_probe")
    return interpreters.run_reporting(client, argv, probe, env=environment(), **options)


def check_scenes(client, command, scenes=SCENES, **options):
    results = run_scenes(client, command, scenes, **options)
    interpreters.assert_equal_to_reports(results, "lua")
    return [stack for stack, _ in results]


def check_traces(client, program):
    """A trace shows only frames that are running, and all of them where its snapshots agree."""
    script = SCRIPTS / "traces.lua"
    with Process([program, script], held=False, env=environment()) as process:
        process.wait_stopped()
        client.follow(process.pid)
        client.watch(process.pid)
        client.attach(uprobe(module(), "lua_probe"))
        process.run()
    *stacks, generated = client.stacks()
    inlined = {32: [("inner", 12)], 34: [("closure", 19), ("inner", 12)], 36: [("bare", 25)]}
    deepest = dict.fromkeys(inlined, 0)
    for call, stack in zip(client.calls(), stacks):
        truth = [("main chunk", 44), ("drive", call.argument), *inlined[call.argument], ("hit", 0)]
        *callers, (name, _, _) = reversed(lua_frames(stack))
        assert [(it, line) for it, _, line in callers] == truth[: len(callers)], stack
        assert name == truth[len(callers)][0] and len(callers) >= 1, stack
        assert stack.end == "complete" and "lua_pcall" in stack.functions, stack
        assert not any(frame.guessed for frame in stack.frames), stack
        if stack.frames[1].kind == "lua":  # the trace has made the call
            deepest[call.argument] = max(deepest[call.argument], len(callers) + 1)
    assert deepest[32] == 3 and deepest[34] == 4 and deepest[36], deepest

    assert generated.functions[:3] == ["lua_probe", None, "probe_generated"], generated
    assert lua_frames(generated)[1:] == [["main chunk", str(script), 45]], generated
    assert generated.end == "complete" and generated.frames[2].guessed, generated


def sample(client, command, way, count):
    """The complete samples, which must be nearly all."""
    argv = [*command, SCRIPTS / "busy.lua", way]
    stacks = interpreters.sample(client, argv, interpreters.scaled(count), env=environment())
    complete = interpreters.assert_complete_and_named(stacks, "lua")
    for stack in complete:
        names = [name for name, _, _ in lua_frames(stack)]
        assert (
            names[-2:] == ["way", "main chunk"] or names == ["main chunk"] or "stop" in names
        ), stack
        assert stack.functions[-1] == "_start", stack
    return complete
