"""What `stackctl dump` asks a runtime for: Go's parked goroutines, and Java's names of threads."""

import itertools
import re
import subprocess

import pytest
from dump_support import HUNG, dump, hung_go
from hotspot_support import NEWEST, debians, jdk

RUNTIMES = ["*"]
PIPED = {"held": False, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def others(*values):
    return [pytest.param(*it, marks=pytest.mark.runtimes) for it in values]


def own_dump(lines):
    """By id, what each goroutine waits for and its frames. Go leaves out most of the runtime's."""
    goroutines = {}
    for text in "".join(lines).strip().split("\n\n"):
        number, waiting = re.match(r"goroutine (\d+) \[([^],]+)", text).groups()
        frames = re.findall(r"^(\S+)\(.*\)\n\t(\S+):(\d+)", text.split("\ncreated by")[0], re.M)
        goroutines[int(number)] = waiting, [(name, file, int(line)) for name, file, line in frames]
    return goroutines


@pytest.mark.parametrize(
    "version, flags, count",
    [
        pytest.param("debian", [], 6, marks=pytest.mark.every_kernel),
        *others(("debian", ["-buildmode=pie"], 20000)),
        *others(*((it, [], 6) for it in ("1.20", "1.23", "1.26", "1.27"))),
    ],
)
def test_goroutines_equal_gos_own_dump(daemon, spawn, version, flags, count):
    process = spawn([hung_go("parked.go", version, ["-ldflags=-s -w", *flags]), count], **PIPED)
    expected = own_dump(itertools.takewhile(".\n".__ne__, process.stdout))
    del expected[1]

    def outside_runtime(frames):
        return [it for it in frames if not it[0].startswith(("runtime.", "internal/runtime/"))]

    listed = {it.id: it for it in dump(daemon, "--lines", process.pid) if it.kind == "goroutine"}
    assert len(expected) == count + 5 and {it.end for it in listed.values()} == {"complete"}
    for number, (waiting, frames) in expected.items():
        found = listed.pop(number)
        places = [(it.function, it.file, it.line) for it in found.frames]
        assert (found.waiting, outside_runtime(places)) == (waiting, outside_runtime(frames))
        assert (places[0][0], places[-1][0]) == ("runtime.gopark", "runtime.goexit")
    for number, own in listed.items():
        assert number == 1 or not outside_runtime([[it.function] for it in own.frames])


@pytest.mark.parametrize(
    "version, flags",
    [
        (None, []),
        *others(*((it, []) for it in (11, 21, 25, NEWEST))),
        *others((None, ["-XX:-UseCompressedOops", "-XX:-UseCompressedClassPointers"])),
        *others((25, ["-XX:-UseCompressedClassPointers"]), (25, ["-XX:+UseCompactObjectHeaders"])),
        *others((21, ["-XX:+UseZGC"]), (25, ["-XX:+UseZGC"]), (25, ["-XX:+UseShenandoahGC"])),
    ],
)
def test_javas_threads_have_their_whole_names(daemon, spawn, version, flags):
    java = jdk(version) if version else debians("java")
    process = spawn([java, "-Xlog:disable", *flags, HUNG / "Named.java"], **PIPED)
    assert process.stdout.readline() == "ready\n"

    names = {thread.name for thread in dump(daemon, process.pid)}
    assert names >= {"main", "Reference Handler", "http-nio-8080-exec-12", "long" * 64 + "..."}
    assert names >= {"café-latin-1-worker-thread", '线程 𝒳 "wide" \x1b[2J worker'}
