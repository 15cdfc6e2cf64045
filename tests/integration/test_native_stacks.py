"""User stacks of native code equal gdb's, frame for frame.

Each program is traced twice: unannounced, so that the daemon finishes the walks, and indexed ahead,
so that the kernel does.
"""

import subprocess

import pytest

from harness import elf, gdb, workloads
from harness.probes import syscall, uprobe, uretprobe

MAX_DEPTH = 1536


def assert_equals_gdb(client, argv, probe, max_depth=MAX_DEPTH):
    expected = gdb.backtraces(argv, probe)
    for indexed in (False, True):
        deferred_before = client.counters()["deferred"]
        stacks = client.trace(argv, probe, watch=indexed, loaded=indexed, stdout=subprocess.PIPE)
        assert len(stacks) == len(expected)
        for stack, backtrace in zip(stacks, expected):
            end = "complete" if len(backtrace) <= max_depth else "max_depth"
            gdb.assert_same_frames(stack, backtrace[:max_depth], end)
            assert not any(frame.guessed for frame in stack.frames)
    assert client.counters()["deferred"] == deferred_before, "the kernel should have walked these"
    return stacks


@pytest.mark.parametrize(
    "source, compiler",
    [
        ("mixed_calls.c", "gcc"),
        ("mixed_calls.c", "clang"),
        ("mixed_calls.cc", "g++"),
        ("mixed_calls.cc", "clang++"),
        ("mixed_calls.rs", "rustc"),
    ],
)
def test_through_libraries_and_threads(client, source, compiler):
    library = workloads.build(
        "relay_library.c",
        compiler="clang" if "clang" in compiler else "gcc",
        flags=["-shared", "-fPIC"],
        name="librelay.so",
    )
    link = {"flags": [f"-Clink-arg={library}"]} if compiler == "rustc" else {"libraries": [library]}
    program = workloads.build(source, compiler=compiler, **link)

    stacks = assert_equals_gdb(client, [program], uprobe(program, "leaf"))

    assert len(stacks) == 6
    assert {stack.frames[-1].module for stack in stacks} == {str(program), str(workloads.LIBC)}
    assert any(frame.module == str(library) for stack in stacks for frame in stack.frames)


@pytest.mark.arm64
@pytest.mark.slow
def test_deep_stacks_are_whole_up_to_the_limit(client):
    program = workloads.build("recursion.c")
    probe = uprobe(program, "leaf")

    [deep] = assert_equals_gdb(client, [program, 1000], probe)
    [too_deep] = assert_equals_gdb(client, [program, 2000], probe)

    assert deep.functions.count("ping") + deep.functions.count("pong") == 1000
    assert (len(too_deep.frames), too_deep.end) == (MAX_DEPTH, "max_depth")


def test_max_depth_cuts_only_what_is_deeper(make_client):
    program = workloads.build("recursion.c")
    probe = uprobe(program, "leaf")
    depth = len(gdb.backtraces([program, 20], probe)[0])
    client = make_client(max_depth=depth)

    [fits] = assert_equals_gdb(client, [program, 20], probe, depth)
    [one_more] = assert_equals_gdb(client, [program, 21], probe, depth)

    assert (fits.end, one_more.end) == ("complete", "max_depth")


@pytest.mark.parametrize(
    "argv",
    [
        ["/usr/bin/bash", "-c", "greet() { echo $1; }; for word in a b; do greet $word; done"],
        ["/usr/bin/sqlite3", ":memory:", "select 6 * 7"],
        pytest.param(["/usr/bin/ls", "-d", "/usr"], marks=pytest.mark.host_only),
        pytest.param(["/usr/bin/xz", "-c", "/etc/os-release", "-f"], marks=pytest.mark.host_only),
        pytest.param(["/usr/bin/openssl", "sha256", "/dev/null"], marks=pytest.mark.host_only),
    ],
    ids=lambda argv: argv[0].split("/")[-1],
)
def test_stock_stripped_programs(client, argv):
    assert not elf.has_section(argv[0], ".symtab")
    assert_equals_gdb(client, argv, syscall("write"))


@pytest.mark.arm64
@pytest.mark.slow
def test_leaf_is_the_probed_function_or_on_return_its_caller(client):
    program = workloads.build("chain.c")
    on_entry, on_return = uprobe(workloads.LIBC, "getpgid"), uretprobe(program, "leaf")
    client.load(on_entry, on_return)

    [entered] = assert_equals_gdb(client, [program], on_entry)
    [returned] = assert_equals_gdb(client, [program], on_return)

    assert (entered.frames[0].offset, entered.functions[1]) == (0, "leaf")
    assert returned.functions[0] == "middle"


@pytest.mark.arm64
@pytest.mark.slow
def test_frames_carry_build_id_offset_and_run_time_address(client):
    program = workloads.build("chain.c")

    [stack] = client.trace([program], uprobe(program, "leaf"))

    [call] = client.calls()
    bias = call.ip - elf.address_of(program, "leaf")
    for frame in stack.frames:
        assert (frame.kind, frame.build_id) == ("native", elf.build_id(frame.module))
    own = [frame for frame in stack.frames if frame.module == str(program)]
    assert [frame.function for frame in own] == ["leaf", "middle", "outer", "main", "_start"]
    for frame in own:
        assert frame.ip == frame.address + bias
        assert frame.offset == frame.address - elf.address_of(program, frame.function)
