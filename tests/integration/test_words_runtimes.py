"""A depth for each call, STACKD_F_NATIVE and stackd_get_stack() where a runtime adds frames.

A second client traces the same process. The first one's stacks are checked against the runtime's
own traceback, and the second one's against those.
"""

from pathlib import Path

import beam_support
import go_support
import hotspot_support
import js_support
import perl_support
import php_support
import pytest
import python_support
import ruby_support
from harness import gdb, machine, workloads
from harness.probes import NATIVE, USER, syscall, uprobe
from words_support import also_call, frames_by_word, is_deferred, words_of

RUNTIMES = ["*"]

PYTHON = Path("/usr/bin/python3").resolve()
RUBY = Path("/usr/bin/ruby")
MACHINE_KINDS = {"native", "go", "jit"}


def run_python(client):
    python_support.check_scenes(client, PYTHON, ["calls", "generators", "passes"])


def run_perl(client):
    perl_support.check_scenes(client, Path("/usr/bin/perl"), perl_support.SCENES[:2])


def run_ruby(client):
    has_yjit = "+YJIT" in machine.run([RUBY, "--yjit", "--version"]).stdout
    ruby_support.check_scenes(
        client, RUBY, ["classes", "fibers"], flags=ruby_support.YJIT * has_yjit
    )


def run_php(client):
    php = php_support.Php(php_support.DEBIANS_CONFIG)
    php_support.check_scenes(client, php, "tracing_jit", ["callbacks", "fibers", "hot"])


def run_java(client, daemon=None):
    java, flag = hotspot_support.debians("java"), "-XX:TieredStopAtLevel=1"
    options = {"scenes": ["calls", "passes"], "rounds": 1000, "daemon": daemon}
    hotspot_support.check_scenes(client, java, flag, **options)


def run_node(client):
    flags = ["--no-concurrent-recompilation"]
    js_support.check_scenes(client, workloads.tool("node"), flags, 5000, ["calls", "builtins"])


def run_beam(client):
    beam_support.check_scenes(client, beam_support.DEBIAN, ["calls", "nifs"])


def place(frame):
    return frame.kind, frame.function, frame.ip, frame.inlined


def with_whole_stacks(client, other):
    """Each of the first 1,024 calls of `other`, with its Stack and that of `client`."""
    calls = other.calls()[:1024]
    assert calls and len(other.calls()) == len(client.calls())
    return list(zip(calls, other.stacks(), client.stacks()))


def check_words(client, other, count):
    for call, stack, whole in with_whole_stacks(client, other):
        assert list(map(place, stack.frames)) == list(map(place, whole.frames))[: len(stack.frames)]
        is_cut = len(stack.frames) < len(whole.frames)
        assert stack.end == ("max_depth" if is_cut else whole.end), stack
        groups = frames_by_word(other, call)
        if is_deferred(call):
            continue
        assert len(groups) == count or not is_cut
        for word, frames in zip(words_of(call), groups):
            assert frames[0].kind == "native" or word != frames[0].ip
            # Only the daemon knows what V8 has inlined. Native code has inlined frames by `lines`.
            assert len(frames) == 1 or frames[0].kind in ("js", "native"), stack
            assert all(frame.inlined for frame in frames[:-1])


def check_native(client, other):
    for call, stack, whole in with_whole_stacks(client, other):
        both = f"{stack}\n{whole}"
        assert {frame.kind for frame in stack.frames} <= MACHINE_KINDS, both
        assert stack.end == whole.end, both
        ips = [frame.ip for frame in stack.frames if not frame.inlined]
        assert call.size is None or is_deferred(call) or words_of(call) == ips, both
        # The whole stack's machine frames are there with their names, and in the same order.
        known = [it for it in whole.frames if it.kind in MACHINE_KINDS]
        rest = iter(map(place, stack.frames))
        if "php" in {it.kind for it in whole.frames}:
            # There execute_ex() stands in for the code of PHP's JIT.
            assert len(known) <= len(stack.frames) <= len(known) + 1, both
            known = [it for it in known if it.function != php_support.EVAL]
        assert all(place(it) in rest for it in known), both
        # So is one for each method that was not inlined. V8's built-in functions have a stub's.
        own = [it for it in whole.frames if it.kind == "java" or (it.kind == "js" and it.file)]
        assert len(ips) >= sum(not it.inlined for it in own + known), both


@pytest.mark.parametrize(
    "run",
    [
        pytest.param(run_python, marks=[pytest.mark.every_kernel]),
        run_perl,
        run_ruby,
        run_php,
        pytest.param(run_java, marks=[pytest.mark.every_kernel]),
        run_node,
        run_beam,
    ],
)
def test_words_and_machine_frames_match_the_traceback(make_client, run):
    client = make_client(lines=run is run_node)
    others = [make_client(lines=run is run_node) for _ in range(3)]
    short = also_call(client, others[0], size=40)
    long = also_call(client, others[1], size=2048)
    native = also_call(client, others[2], flags=USER | NATIVE)
    run(client)
    check_words(client, short, 5)
    check_words(client, long, 256)
    check_native(client, native)
    # A JIT maps code all the time, and each time stacks are deferred for a moment.
    assert run not in (run_python, run_perl) or not all(map(is_deferred, long.calls()))


def test_depth_can_end_among_inlined_methods(make_client):
    client = make_client()
    others = {count: also_call(client, make_client(), size=8 * count) for count in (4, 5, 6)}
    run_java(client)
    for count, other in others.items():
        check_words(client, other, count)
    assert any(stack.frames[-1].inlined for other in others.values() for stack in other.stacks())


def test_deferred_stacks_of_generated_code(daemon, make_client, monkeypatch):
    monkeypatch.setenv("PROBE_MAPS_CODE", "1")
    client = make_client()
    short = also_call(client, make_client(), size=48)
    native = also_call(client, make_client(), size=2048, flags=USER | NATIVE)
    run_java(client, daemon)
    check_words(client, short, 6)
    check_native(client, native)
    assert all(map(is_deferred, short.calls() + native.calls()))


@pytest.mark.parametrize(
    "argv",
    [
        [PYTHON, "-S", "-c", "import os; sorted([1], key=lambda it: os.getpgid(it))"],
        ["/usr/bin/perl", "-e", "sub f { getpgrp(1) } my @all = sort { f() } 1, 2"],
        [RUBY, "--disable-gems", "-e", "[1].each { Process.getpgid(1) }"],
    ],
    ids=["python", "perl", "ruby"],
)
@pytest.mark.new_daemon
def test_an_interpreters_machine_frames_equal_gdbs(client, argv):
    probe = syscall("getpgid", flags=USER | NATIVE)
    [expected] = gdb.backtraces(argv, probe)
    for watch in (False, True):
        [stack] = client.trace(argv, probe, watch=watch, loaded=watch)
        gdb.assert_same_frames(stack, expected)


def test_stacks_that_differ_only_in_interpreted_frames_are_one_id(make_client):
    client = make_client()
    native = also_call(client, make_client(), flags=USER | NATIVE)
    source = "import os\ndef a(): os.getpgid(1)\ndef b(): os.getpgid(1)\nfor f in a, b: f()"
    stacks = client.trace([PYTHON, "-S", "-c", source], syscall("getpgid"), watch=True, loaded=True)
    assert [python_support.python_frames(stack)[0][0] for stack in stacks] == ["a", "b"]
    assert len({stack.canonical_id for stack in native.stacks()}) == 1


def test_depth_does_not_give_frames_to_a_call_that_has_just_begun(make_client):
    """Only the end of the walk shows that the innermost call of execute_ex() has no frames yet."""
    php = php_support.Php(php_support.DEBIANS_CONFIG)
    client = make_client()
    short = also_call(client, make_client(), size=16)
    source = "function f() { array_map(fn($it) => $it, [1]); } f();"
    argv = [php.binary, "-n", "-r", source]
    stacks = client.trace(argv, uprobe(php.binary, php_support.EVAL), watch=True, loaded=True)
    assert any("f" in stack.functions for stack in stacks)
    check_words(client, short, 2)


def test_go_has_a_word_for_each_frame_with_its_wrappers(make_client, spawn):
    client = make_client()
    other = also_call(client, make_client(), size=2048)
    go_support.run(client, spawn, go_support.build("debian", "plain"), "calls", syscall("getpgid"))
    hidden = 0
    for call, stack, whole in with_whole_stacks(client, other):
        assert words_of(call) == [frame.ip for frame in stack.frames]
        if stack.end == "complete":
            rest = iter(stack.functions)
            assert all(function in rest for function in whole.functions), f"{stack}\n{whole}"
            hidden += len(stack.frames) - len(whole.frames)
    assert hidden
