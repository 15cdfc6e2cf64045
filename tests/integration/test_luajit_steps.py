"""A stack at every instruction of every kind of call, in the interpreter, traces and compiler."""

import collections
import itertools
import re

import pytest
from harness import workloads
from harness.probes import tracepoint
from luajit_support import SCRIPTS, environment, lua_frames
from harness.stepping import step_to_next_stop

RUNTIMES = ["lua"]
MAX_STEPS = 1 << 17
SCRIPT = SCRIPTS / "steps.lua"
LINES = ["", *SCRIPT.read_text().splitlines()]

# The options, and how many rounds come before those that are stepped through.
MODES = {
    "interpreted": (["-joff"], 1),
    "traced": ([], 3000),
    "compiling": (["-Ohotloop=6", "-Ohotexit=2"], 1),
}

# The functions that a frame may be in, if it is not the one of its name.
ALIASES = {"tail": ["tail", "leaf"], "made": ["closure"]}
ALIASES.update(dict.fromkeys(["__index", "__add", "object"], ["meta"]))

# Each C function that calls Lua: what it calls, and the native frame that it has.
RELAYS = {
    "pcall": ("from_c", None),
    "call": ("from_c", "probe_call"),
    "probe_relay": ("from_c", "probe_relay"),
    "resume": ("body", None),
}


def lines_of(function):
    first = next(n for n, it in enumerate(LINES) if it.startswith(f"local function {function}("))
    return range(first, LINES.index("end", first) + 1)


def check_sample(stack):
    frames = lua_frames(stack)[::-1]
    # libgcc overwrites its own return address and saved registers with those of the catcher.
    if stack.end != "complete" and "_Unwind_RaiseException" in stack.functions:
        return
    assert (stack.end, stack.functions[-1]) == ("complete", "_start")
    assert frames and frames[0][0] == "main chunk"
    for (caller, _, call_line), (name, file, line) in itertools.pairwise(frames):
        functions = ALIASES.get(name, [name])
        if caller in RELAYS:
            functions = RELAYS[caller][:1]
            assert name == f"<{SCRIPT}:{lines_of(functions[0])[0]}>"
            assert RELAYS[caller][1] in [None, *stack.functions]
        else:
            assert re.search(rf"(?<!\w){re.escape(name)}(?!\w)", LINES[call_line])
        assert file == "[C]" or not line or any(line in lines_of(it) for it in functions)
    if "probe_call" in stack.functions:
        after = stack.frames[stack.functions.index("probe_call") + 1]
        assert (after.function, after.kind) == ("call", "lua")


def assert_frames_change_one_by_one(stacks):
    """So no instruction lacks a caller, or has one twice. A yield leaves its whole coroutine."""
    names = ([name for name, _, _ in reversed(lua_frames(it))] for it in stacks)
    for pair in itertools.pairwise(names):
        shorter, longer = sorted(pair, key=len)
        assert longer[: len(shorter)] == shorter
        assert len(longer) - len(shorter) <= 1 or longer[-1] == "yield"


def check_steps(client, spawn, program, mode):
    flags, rounds = MODES[mode]
    process = spawn([program, *flags, SCRIPT, str(rounds)], held=False, env=environment())
    process.wait_stopped()
    client.follow(process.pid)
    client.watch(process.pid)
    client.load(tracepoint("signal", "signal_generate"), max_calls=3 * MAX_STEPS)
    client.attach(tracepoint("signal", "signal_generate"))
    step_to_next_stop(process.pid, MAX_STEPS, client.drain)
    stacks = [next(same) for _, same in itertools.groupby(client.stacks(), lambda it: it.id)]
    for stack in stacks:
        try:
            check_sample(stack)
        except AssertionError as error:
            raise AssertionError(str(stack)) from error
    innermost = collections.Counter(name for it in stacks for name, _, _ in lua_frames(it)[:1])
    print(f"{len(stacks)} instructions: {innermost}")
    assert {"leaf", "recursive", "varargs", "probe_relay", "yield"} <= set(innermost)
    if mode == "interpreted":
        assert_frames_change_one_by_one(stacks)


@pytest.mark.parametrize(
    "mode",
    [
        "interpreted",
        *(pytest.param(it, marks=pytest.mark.runtimes) for it in ("traced", "compiling")),
    ],
)
def test_every_instruction_has_its_callers(make_client, spawn, mode):
    check_steps(make_client(lines=True), spawn, workloads.tool("luajit"), mode)
