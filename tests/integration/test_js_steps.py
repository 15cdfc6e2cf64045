"""A stack at every instruction of some calls. An emulator's samples fall only after branches."""

import collections
import ctypes
import os
import signal

import js_support
import pytest
from harness import machine, workloads
from harness.probes import tracepoint
from harness.runtimes import NOT_IN_CI, install
from js_support import js_frames

RUNTIMES = ["js", "jit"]
SCRIPT = js_support.SCRIPTS / "steps.js"
CHAIN = ["<anonymous>", "drive", "outer", "inner", "fromNative", "leaf"]
TIERS = {
    "interpreted": ["--no-sparkplug", "--no-opt"],
    "baseline": ["--always-sparkplug", "--no-opt"],
    "optimised": ["--no-turbo-inlining"],
    "inlined": [],
}
WASM_CHAIN = ["drive", "outer", "wasm_entry", "jumps", "by_table", "grows", "größe", "wasm_leaf"]
WASM_CHAIN += ["leaf"]
WASM_TIERS = {"Liftoff": ["--no-opt"], "TurboFan": ["--no-liftoff", "--no-wasm-inlining"]}
MAX_STEPS = 200000
PTRACE_SINGLESTEP = 9
PTRACE_SEIZE = 0x4206

pytestmark = [pytest.mark.arm64, NOT_IN_CI]


def step_to_next_stop(pid):
    """Each step makes the process generate a SIGTRAP."""

    def request(number):
        assert ctypes.CDLL(None).ptrace(*map(ctypes.c_long, (number, pid, 0, 0))) == 0
        return os.WSTOPSIG(os.waitpid(pid, 0)[1])

    request(PTRACE_SEIZE)
    assert any(request(PTRACE_SINGLESTEP) == signal.SIGSTOP for _ in range(MAX_STEPS))


def line_with(text):
    return next(n for n, line in enumerate(SCRIPT.read_text().splitlines(), 1) if text in line)


def stacks_of_steps(client, spawn, node, flags, *arguments):
    flags = ["--allow-natives-syntax", "--single-threaded", *flags]
    process = spawn(
        [*js_support.command(node, flags), SCRIPT, js_support.addon(), *arguments], held=False
    )
    process.wait_stopped()
    client.follow(process.pid)
    client.watch(process.pid)
    client.attach(tracepoint("signal", "signal_generate"))
    step_to_next_stop(process.pid)
    return client.stacks()


@pytest.mark.parametrize("flags", WASM_TIERS.values(), ids=WASM_TIERS)
@pytest.mark.parametrize("package", [None] if machine.GUEST else [None, "nodejs=26", "deno=2.8"])
def test_every_instruction_of_webassembly_has_its_callers(client, spawn, scratch, flags, package):
    node = install(package) / "bin" / package[:4] if package else workloads.tool("node")
    if package == "deno=2.8":
        node = js_support.deno_command(node, scratch)
    seen = set()
    for stack in stacks_of_steps(client, spawn, node, flags, "wasm"):
        names = [name for name, _, _ in reversed(js_frames(stack))]
        own = names[names.index("drive") :]
        assert "__libc_start_main" in stack.functions, str(stack)
        if stack.end == "complete":
            assert own == WASM_CHAIN[: len(own)], str(stack)
            seen.add(own[-1])
        else:
            # The builtins that call JavaScript hold their return address in a register at times.
            assert stack.frames[0].kind == "native" and own[-1] == "größe", str(stack)
    assert seen == set(WASM_CHAIN)


@pytest.mark.parametrize("tier", TIERS)
def test_every_instruction_has_its_callers(make_client, spawn, tier):
    calls = {"outer": "next(n) +", "inner": "relay(fromNative)", "fromNative": "leaf(1)"}
    lines = {function: line_with(text) for function, text in calls.items()}
    stacks = stacks_of_steps(make_client(lines=True), spawn, workloads.tool("node"), TIERS[tier])
    seen = collections.Counter()
    for stack in stacks:
        own = [it for it in reversed(js_frames(stack)) if it[1] == str(SCRIPT)]
        assert (stack.end, stack.functions[-1]) == ("complete", "_start"), str(stack)
        assert [name for name, _, _ in own] == CHAIN[: max(len(own), 2)], str(stack)
        assert all(line == lines.get(name, line) for name, _, line in own[:-1]), own
        if "fromNative" in stack.functions or "Builtins_JSEntry" in stack.functions[:2]:
            assert {"js_relay", "napi_call_function"} <= set(stack.functions), str(stack)
        seen[own[-1][0]] += 1
    print(f"{len(stacks)} instructions: {seen}")
    assert set(seen) == set(CHAIN[1:])
    assert any(stack.functions[0] == "Builtins_JSEntry" for stack in stacks)
