"""Deno, Bun, and other programs that have V8 in them."""

import shutil

import js_support
import pytest
import stackctl_support as stackctl
from harness import machine, npm
from harness.runtimes import install
from js_support import ONE_TURN, deno_command

RUNTIMES = ["js", "jit"]

# One for each numbering of V8's frames and each format of its tables. The last has no CFI.
DENO_FROM_NPM = ["2.2.15", "2.5.6", "2.6.0", "2.6.8", "2.7.14", "2.9.10"]
SAMPLES = 6000
MAGLEV = ["--maglev", "--no-turbofan", "--no-concurrent-recompilation"], 2000
TURBOFAN = ["--no-maglev", "--no-concurrent-recompilation"], 10000

# Otherwise V8 works out a function's lines only once a trace has needed them.
ALL_LINES = "--no-enable-lazy-source-positions"


@pytest.fixture
def daemon(make_daemon):
    """A busy machine takes long to derive the rules for all of Deno or Bun."""
    return make_daemon("--worker-timeout", "300s")


@pytest.fixture
def deno_file(request):
    if hasattr(request, "param"):
        return npm.install(f"@deno/linux-x64-glibc@{request.param}") / "deno"
    return install("deno=2.8") / "bin" / "deno"


@pytest.fixture
def deno(deno_file, scratch):
    return deno_command(deno_file, scratch)


every_deno = pytest.mark.parametrize("deno_file", DENO_FROM_NPM, indirect=True)


def check_with_lazy_lines(client, deno, flags, rounds):
    for stack, expected in js_support.run_scenes(client, deno, ONE_TURN + ["wasm"], flags, rounds):
        frames = js_support.js_frames(stack)
        assert [it[:2] for it in frames] == [it[:2] for it in expected], stack
        assert all(it[2] in (0, line) for it, (_, _, line) in zip(frames, expected)), stack
        assert stack.end == "complete", stack


@pytest.mark.installs
def test_deno_equals_error_stack(make_client, deno):
    js_support.check_scenes(make_client(lines=True), deno, [], 0, ONE_TURN + ["wasm"])
    check_with_lazy_lines(make_client(lines=True), deno, *TURBOFAN)


@pytest.mark.runtimes
@every_deno
def test_deno_in_every_tier(make_client, deno):
    for flags, rounds in *js_support.TIERS.values(), MAGLEV, TURBOFAN:
        js_support.check_scenes(
            make_client(lines=True), deno, [*flags, ALL_LINES], rounds, ONE_TURN
        )
    check_with_lazy_lines(make_client(lines=True), deno, *js_support.TIERS["optimised"])
    js_support.check_moves(make_client(lines=True), deno)
    js_support.check_wasm(
        make_client, lambda flags: deno([*flags, ALL_LINES]), ["wasm", "tailCall"]
    )


@pytest.mark.runtimes
@pytest.mark.parametrize("deno_file", DENO_FROM_NPM[-1:], indirect=True)
def test_samples_of_deno(make_client, deno):
    # Stacks that wait for the file's rules could outlast their symbol records.
    js_support.check_scenes(make_client(lines=True), deno, [], 0, ["calls"])
    argv, function = js_support.PROGRAMS["compiler"]
    stacks = js_support.sample(make_client(), [*deno([]), *argv], SAMPLES)
    assert any(function in stack.functions for stack in stacks)
    js_support.check_database(make_client(), deno, "sql-wasm.js", SAMPLES)


def trace_refused(daemon, folder, command):
    """Returns what stackctl says of the runtime."""
    (folder / "short.cjs").write_text('require("node:os").getPriority();')
    arguments = ["--socket", daemon.socket, "-f", "json", "--", *command, folder / "short.cjs"]
    result = stackctl.run("trace", "tracepoint:syscalls:sys_enter_getpriority", *arguments)
    events = stackctl.parse(result.stdout)
    assert {event.end for event in events} == {"runtime_unsupported"}
    assert not any(frame.kind == "js" for event in events for frame in event.frames)
    return result.stderr.splitlines()[-2]


@pytest.mark.runtimes
def test_bun_is_refused(daemon, scratch):
    bun = install("bun=1.3") / "bin" / "bun"
    version = machine.run([bun, "--version"]).stdout.strip()
    said = trace_refused(daemon, scratch, ["env", "DO_NOT_TRACK=1", bun, "run"])
    assert f"{bun} runs Bun {version}," in said


@pytest.mark.runtimes
@pytest.mark.parametrize(
    "old, new, said",
    [(b"\x0014.9.", b"\x0024.9.", "runs Deno 2.8."), (b"Deno/", b"Dino/", "V8 14.9")],
    ids=["later_v8", "other_embedder"],
)
def test_a_v8_that_cannot_be_read_is_refused(daemon, deno_file, scratch, old, new, said):
    copy = scratch / "other"
    copy.write_bytes(deno_file.read_bytes().replace(old, new))
    shutil.copymode(deno_file, copy)
    assert said in trace_refused(daemon, scratch, deno_command(copy, scratch)([]))
