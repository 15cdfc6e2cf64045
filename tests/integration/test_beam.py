"""Erlang and Elixir."""

import json
import statistics
from subprocess import PIPE

import beam_support
import pytest
from beam_support import COMPILING_SCENES, DEBIAN, FRAME_POINTERS, SCENES, beam_frames
from harness import interpreters, machine, runtimes, workloads
from harness.probes import tracepoint, uprobe
from harness.processes import Process

RUNTIMES = ["beam"]
RELEASES = ["25.3.2.21", "26.2.5", "27.3.4", "28.5", "29.0.1"]
OTHERS = [pytest.param(it, marks=pytest.mark.runtimes) for it in RELEASES]
every_release = pytest.mark.parametrize("release", ["debian", *OTHERS])
both_layouts = pytest.mark.parametrize("flags", [[], FRAME_POINTERS], ids=["plain", "fp"])


def root_of(release):
    return DEBIAN if release == "debian" else runtimes.install(f"erlang={release}") / "lib/erlang"


@pytest.fixture
def client(make_client):
    return make_client(lines=True)


@pytest.mark.every_kernel
def test_calls_and_nifs(client):
    beam_support.check_scenes(client, DEBIAN, ["calls", "nifs", "recursion"])


@every_release
@both_layouts
def test_frames_equal_the_traceback(client, release, flags):
    beam_support.check_scenes(client, root_of(release), SCENES + COMPILING_SCENES, flags=flags)


@pytest.mark.runtimes
def test_release_that_exports_only_what_nifs_need(client, scratch):
    root = root_of(RELEASES[-1])
    env = beam_support.with_emulator(root, scratch, lambda path: machine.run(["strip", path]))
    beam_support.check_scenes(client, root, SCENES, env=env)


def replacing(old, new):
    def change(path):
        assert old in path.read_bytes()
        path.write_bytes(path.read_bytes().replace(old, new))

    return change


def test_unknown_release_is_read_by_its_code(client, scratch):
    env = beam_support.with_emulator(DEBIAN, scratch, replacing(b"Erlang/OTP 2", b"Erlang/OTP 9"))
    beam_support.check_scenes(client, DEBIAN, ["calls"], env=env)


def assert_refused(results):
    for stack, _ in results:
        assert (stack.end, beam_frames(stack)) == ("runtime_unsupported", []), stack


@pytest.mark.parametrize(
    "old, new", [(b"[jit:ns", b"[jit   "), (b"Dirty I/O scheduler", b"Other I/O scheduler")]
)
def test_other_flavours_are_refused(client, scratch, old, new):
    env = beam_support.with_emulator(DEBIAN, scratch, replacing(old, new))
    assert_refused(beam_support.run_scenes(client, DEBIAN, ["nifs"], FRAME_POINTERS, env))


@pytest.mark.runtimes
@pytest.mark.parametrize("release", ["23", "24"])
def test_old_releases_are_refused(client, release):
    """The first has only the interpreter."""
    assert_refused(beam_support.run_scenes(client, root_of(release), ["nifs"]))


def test_elixir(client):
    argv, env = beam_support.elixir(DEBIAN, workloads.tool("elixir"), "scenes.exs")
    probe = uprobe(beam_support.library(DEBIAN), "beam_probe")
    results = interpreters.run_reporting(client, argv, probe, env=env)
    beam_support.assert_equal_to_tracebacks(results)
    assert "Elixir.Scenes.Shape:each/1" in results[0][0].functions


def test_deep_stacks(make_client):
    client = make_client(lines=True, max_depth=1024)
    results = beam_support.run_scenes(client, DEBIAN, ["many_frames", "huge_stack"])
    (many, start), (huge, all_of_huge) = results
    assert (beam_frames(many)[: len(start)], many.end) == (start, "complete")
    assert [many.functions.count(f"scenes:{it}/1") for it in ("ping", "pong")] == [151, 150]
    assert (beam_frames(huge), huge.end) == (all_of_huge[:4], "max_depth")


def test_collections_have_the_frames_of_their_process(client):
    """The heap is large, so a dirty scheduler collects it."""
    argv = beam_support.command(DEBIAN, "scenes", "main", "collection")
    probe = uprobe(beam_support.emulator(DEBIAN), "erts_garbage_collect_nobump")
    with Process(argv, held=False, env=beam_support.environment(DEBIAN), stdout=PIPE) as process:
        process.wait_stopped()
        client.follow(process.pid)
        client.watch(process.pid)
        client.attach(probe)
        process.release()
        _, _, [_, _, *callers] = json.loads(process.stdout.read())
    stacks = [it for it in client.stacks() if "scenes:main/1" in it.functions]
    dirty = [it for it in stacks if "erts_dirty_process_main" in it.functions]
    assert {stack.end for stack in stacks} == {"complete"} and 0 < len(dirty) < len(stacks)
    assert callers in [beam_frames(stack)[-len(callers) :] for stack in dirty]


def test_idle_schedulers_have_no_process(client, spawn):
    argv = beam_support.command(DEBIAN, "scenes", "main", "sleep")
    process = spawn(argv, held=False, env=beam_support.environment(DEBIAN))
    process.wait_stopped()
    client.follow(process.pid)
    client.watch(process.pid)
    client.attach(uprobe(beam_support.emulator(DEBIAN), "erts_check_io"))
    process.release()

    def idle():
        return [stack for stack in client.stacks() if "erts_schedule" in stack.functions]

    for stack in machine.wait_until(idle, "an idle scheduler"):
        assert (beam_frames(stack), stack.end) == ([], "complete"), stack
        assert "start_thread" in stack.functions


@every_release
@both_layouts
def test_every_instruction_has_its_callers(client, spawn, release, flags):
    root = root_of(release)
    argv = beam_support.command(root, "busy", "steps", flags=[*flags, "+hms", "10000"])
    process = spawn(argv, held=False, env=beam_support.environment(root))
    process.wait_stopped()
    client.follow(process.pid)
    client.watch(process.pid)
    client.attach(tracepoint("signal", "signal_generate"))

    process.release()
    process.wait_stopped()
    client.detach()

    thread = statistics.mode(call.tid for call in client.calls())
    pairs = zip(client.calls(), client.stacks())
    stacks = {stack.id: stack for call, stack in pairs if call.tid == thread}.values()
    for stack in stacks:
        assert stack.end == "complete" and "busy:steps/0" in stack.functions, stack
        assert beam_support.follows_the_text(stack), beam_frames(stack)
    innermost = {stack.functions[0] for stack in stacks}
    assert {"busy:wide/3", "busy:guards/3", "busy:raises/1", "db_prog_match"} <= innermost


@every_release
def test_samples(client, release):
    root = root_of(release)
    argv = beam_support.command(root, "busy", "forever")
    stacks = interpreters.sample(client, argv, 3000, beam_support.environment(root))
    complete = interpreters.assert_complete_and_named(stacks, "beam")
    odd = [stack for stack in complete if not beam_support.follows_the_text(stack)]
    print(f"{len(odd)} samples inconsistent")
    assert len(odd) <= 0.005 * len(stacks), beam_frames(odd[0])


@pytest.mark.runtimes
@pytest.mark.parametrize("release", ["debian", RELEASES[-1]])
def test_samples_of_the_elixir_compiler(client, release):
    """It compiles and loads modules all the time, and the last ones' code is purged."""
    root, elixir = DEBIAN, workloads.tool("elixir")
    if release != "debian":
        prefix = runtimes.install(f"erlang={release}", "elixir=1.19.4")
        root, elixir = prefix / "lib/erlang", prefix / "bin/elixir"
    argv, env = beam_support.elixir(root, elixir, "compiles.exs")
    stacks = interpreters.sample(client, argv, 10000, env)
    complete = interpreters.assert_complete_and_named(stacks, "beam")
    working = [it for it in stacks if beam_support.runs_a_process(it)]
    whole = [it for it in working if it.end == "complete" and beam_frames(it)]
    print(f"{len(whole)} of {len(working)} samples in processes are complete, with BEAM frames")
    assert len(complete) >= 0.995 * len(stacks)
    assert len(whole) >= 0.995 * len(working) and len(working) > len(stacks) / 2
