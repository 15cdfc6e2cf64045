"""Debian's Perl: a stripped, static build with threads, and its libperl."""

import re
from pathlib import Path

import pytest
from harness import elf, machine, workloads
from perl_support import (
    SCENES,
    assert_equal_to_caller,
    check_nested_samples,
    check_samples,
    check_scenes,
    check_scribbling,
    compiler_flags,
    perl_frames,
    run_script,
)

RUNTIMES = ["perl"]
PERL = Path("/usr/bin/perl")


def assert_native_only(results, end):
    for stack, _ in results:
        assert (stack.end, perl_frames(stack)) == (end, [])
        assert "perl_run" in stack.functions


@pytest.mark.every_kernel
def test_frames_equal_callers(client):
    few = ["branches", "sorts", "callbacks", "recursion"]
    check_scenes(client, PERL, few if machine.GUEST else SCENES)


def test_shared_build(client):
    library = workloads.LIBC.with_name("libperl.so.5.36")
    embedder = workloads.build("perl_main.c", libraries=[library], flags=compiler_flags(PERL))
    assert re.search("_COPY .* PL_thr_key", machine.run(["readelf", "-Wr", embedder]).stdout)
    check_scenes(client, PERL, program=embedder)


def test_samples_are_complete(client):
    check_samples(client, PERL, 3000)


def test_samples_of_nested_callbacks_are_in_order(client):
    check_nested_samples(client, PERL, 2000)


def test_repeated_and_forked_stacks_share_ids(client):
    assert_equal_to_caller(run_script(client, PERL, "scenes.pl", "repeats", "forks"))
    ids = [stack.canonical_id for stack in client.stacks()]
    assert ids[:3] == [ids[0]] * 3 and ids[3] == ids[4] != ids[0]


def test_too_deep_a_stack_keeps_its_innermost_frames(client):
    [(stack, report)] = run_script(client, PERL, "scenes.pl", "abyss")
    frames = perl_frames(stack)
    assert (stack.end, frames) == ("max_depth", report["frames"][: len(frames)])
    assert len(frames) > 1000


def test_unwatched_script_is_not_ready_at_first(client):
    results = run_script(client, PERL, "once.pl", watch=False)
    assert_native_only(results, "runtime_not_ready")


@pytest.mark.parametrize(
    "symbol, content",
    [("PL_version", b"\x63"), ("PL_version", b"\x25"), ("PL_bincompat_options", None)],
    ids=["future", "development", "quadmath"],
)
def test_unknown_build_gives_native_frames(client, scratch, symbol, content):
    image = bytearray(PERL.read_bytes())
    exported = machine.run(["nm", "--dynamic", PERL]).stdout
    address = int(re.search(rf"(\w+) R {symbol}$", exported, re.M)[1], 16)
    [at] = [address - va + at for at, va, size in elf.segments(PERL) if 0 <= address - va < size]
    if not content:
        at, content = image.index(b" USE_ITHREADS", at) - 13, b" USE_QUADMATH"
    image[slice(at, at + len(content))] = content
    (scratch / "other").write_bytes(image)
    (scratch / "other").chmod(0o755)
    results = run_script(client, PERL, "once.pl", program=scratch / "other")
    assert_native_only(results, "runtime_unsupported")


def test_excluded_runtime_gives_native_frames(make_daemon, make_client):
    client = make_client(make_daemon("--exclude-runtime", "perl"))
    assert_native_only(run_script(client, PERL, "once.pl"), "complete")


def test_scribbling_hurts_only_its_own_stacks(client):
    check_scribbling(client, PERL)
