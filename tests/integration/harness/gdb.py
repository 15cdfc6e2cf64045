"""gdb as the oracle for native stacks.

The program runs a second time, under gdb, so it must take the same path on every run. Frames are
compared by module and ELF address, which do not depend on where the modules were loaded. Answers
are cached.
"""

import functools
import json
import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple, Optional

from . import cache, elf, machine, workloads

_SCRIPT = Path(__file__).with_name("gdb_script.py")


class Frame(NamedTuple):
    module: Optional[str]  # a resolved path, or a name such as [vdso]
    address: int
    function: Optional[str]  # as gdb names it
    aliases: list  # every symbol that covers the address, according to nm


def backtraces(argv, probe, limit=100):
    """The backtrace at each of the first `limit` hits of a probe, as lists of Frames.

    `probe` is a uprobe, a uretprobe, a USDT probe, or any probe with a `syscall`. A backtrace has
    physical frames only, leaf first, down to _start or clone. Children are not followed.
    """
    return _ask(argv, probe, {"limit": limit})


def thread_backtraces(argv, probe):
    """`thread apply all bt` at the first hit of a probe, by the threads' names."""
    return {hit[0].module: hit[1:] for hit in _ask(argv, probe, {"limit": 1, "threads": True})}


def _ask(argv, probe, request):
    argv = [str(word) for word in argv]
    if probe.kind == "usdt":
        request["usdt"] = f"{probe.group}:{probe.target}"
    elif probe.path:
        request["module"] = str(probe.path)
        request["address"] = elf.address_of(probe.path, probe.target)
        request["returned"] = probe.kind.startswith("uretprobe")
    else:
        assert probe.syscall, f"gdb can't stop at {probe}"
        request["syscall"] = probe.syscall

    files = [workloads.tool(argv[0]), _SCRIPT, workloads.LIBC, probe.path or __file__]
    key = ["gdb", argv, request, [cache.identity(path) for path in files]]
    hits = cache.value(key, lambda: _with_aliases(_run_gdb(argv, request)))
    return [[Frame(*frame) for frame in hit] for hit in hits]


def _run_gdb(argv, request):
    with tempfile.NamedTemporaryFile("r") as answer:
        env = {**os.environ, "ORACLE_REQUEST": json.dumps({**request, "answer": answer.name})}
        options = ["-batch", "-nx", "-iex", "set debuginfod enabled off"]
        options += ["-iex", "set auto-load off", "-x", _SCRIPT]
        result = machine.run([workloads.tool("gdb"), *options, "--args", *argv], env=env, input="")
        hits = json.loads(answer.read() or "[]")
    assert hits, f"gdb never stopped at {request}:\n{result.stdout}{result.stderr}"
    return hits


def _with_aliases(hits):
    symbols = functools.cache(elf.symbols)

    @functools.cache
    def aliases(module, address):
        if not module or not module.startswith("/"):
            return []
        return [name for start, size, name in symbols(module) if 0 <= address - start < size]

    return [
        [(module, address, name, aliases(module, inside)) for module, address, inside, name in hit]
        for hit in hits
    ]


def _bare(name):
    """Drops what demanglers print in different ways: parameters, clone suffixes, Rust's hash."""
    name = name.replace("(anonymous namespace)", "{anonymous}")
    return re.sub(
        r"(?<!operator)\(.*|::h[0-9a-f]{16}.*|\.(llvm|isra|part|cold|constprop).*", "", name
    )


def assert_same_frames(stack, expected, end="complete"):
    """Checks a Stack's native frames against a backtrace: places, names, and how the walk ended.

    Where gdb has a name for a frame, stackd must have that name or an alias of it.
    """
    frames = [frame for frame in stack.frames if frame.kind != "kernel" and not frame.inlined]
    places = [(frame.module, hex(frame.address)) for frame in frames]
    assert places == [(frame.module, hex(frame.address)) for frame in expected], str(stack)
    for ours, theirs in zip(frames, expected):
        names = {_bare(name) for name in [theirs.function, *theirs.aliases] if name}
        if ours.function or theirs.aliases:
            assert _bare(ours.function or "") in names, str(stack)
    assert stack.end == end, str(stack)
