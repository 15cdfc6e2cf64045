"""Checks that any HotSpot must pass. Expected frames are what Thread.getStackTrace() says."""

import collections
import contextlib
import os
import re
import subprocess
import zipfile
from pathlib import Path
from typing import NamedTuple

from harness import cache, machine, runtimes, workloads
from harness.probes import perf_event, uprobe
from harness.processes import Process

SOURCES = workloads.SOURCES / "hotspot"
SCENES = ["calls", "lambdas", "reflection", "passes", "attached", "caught", "names", "deoptimised"]
WARM_ROUNDS = 20_000
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}

# No file in /tmp is left behind.
COMMON = ["-XX:-UsePerfData"]
# It changes only what Java's own traces show.
SHOW_HIDDEN = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+ShowHiddenFrames"]
# Code is compiled by the time that it has been warmed up.
COMPILE_AT_ONCE = ["-Xbatch"]
SERIAL = "-XX:+UseSerialGC"

NEWEST_OF_CONDA_FORGE, NEWEST = 25, 27

CARRIER = "jdk.internal.vm.Continuation.enterSpecial"


def debians(tool):
    if machine.GUEST == "arm64":  # its packages are only unpacked, so /usr/bin has no links
        return Path("/usr/lib/jvm/default-java/bin", tool).resolve()
    return Path(workloads.tool(tool)).resolve()


def jdk(version):
    """The `java` of a major version, or the one that is "installed"."""
    if version == "installed":
        return debians("java")
    if version > NEWEST_OF_CONDA_FORGE:
        root = runtimes.unpack("unstable", f"openjdk-{version}-jdk-headless")
        return next(root.glob(f"usr/lib/jvm/java-{version}-*/bin/java"))
    return runtimes.install(f"openjdk={version}") / "lib" / "jvm" / "bin" / "java"


def stripped(java, scratch):
    """The launcher finds the VM by its own path, so those two are the only real files."""
    home, copy = java.parents[1], scratch / "jdk"
    machine.run(["cp", "--recursive", "--symbolic-link", home.resolve(), copy])
    for name in "bin/java", "lib/libjli.so", "lib/server/libjvm.so":
        (copy / name).unlink()
        machine.run(["strip", "-o", copy / name, home / name])
    return copy / "bin" / "java"


def classes():
    sources = sorted(SOURCES.glob("*.java"))
    command = [debians("javac"), "-J-XX:TieredStopAtLevel=1", "--release", "11", *sources]
    key = [cache.identity(path) for path in (command[0], *sources)]
    return cache.folder(key, lambda draft: workloads.run_compiler([*command, "-d", draft]))


def library(name="probe"):
    headers = debians("javac").parents[1] / "include"
    flags = ["-shared", "-fPIC", f"-I{headers}", f"-I{headers}/linux"]
    return workloads.build(SOURCES / f"{name}.c", flags=flags, name=f"lib{name}.so")


@contextlib.contextmanager
def started(java, *arguments, cgroup=None):
    argv = [java, *COMMON, "-cp", classes(), *arguments]
    with Process(argv, held=False, cgroup=cgroup, **PIPES) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def guesses_a_caller(stack):
    """That is another matter than a guess at what was inlined."""
    return any(it.guessed and not it.inlined for it in stack.frames)


def java_frames(stack):
    return [(it.function, it.file, it.line) for it in stack.frames if it.kind == "java"]


class Probed(NamedTuple):
    title: str
    expected: list
    stack: object


def parse_report(line):
    title, *frames = line.rstrip("\n").split("\t")
    triples = (frame.split(",") for frame in frames)
    return title, [(a, None if b == "null" else b, max(int(c), 0)) for a, b, c in triples]


def is_reported(call):
    return 0 <= call.argument < 1 << 31


def run_scenes(client, java, scenes, *flags, rounds=WARM_ROUNDS, prepare=None, daemon=None):
    """`prepare(process)` is called in place of watching it. Only reported probes are returned.

    A `daemon` is paused from the first probe until the VM has been killed.
    """
    arguments = [*flags, "Scenes", library(), rounds, *scenes]
    with started(java, *arguments) as process, contextlib.ExitStack() as pause:
        client.follow(process.pid)
        if prepare:
            prepare(process)
        else:
            client.watch(process.pid)
        client.attach(uprobe(library(), "java_probe"))
        if daemon:
            pause.enter_context(daemon.paused())
        print(file=process.stdin, flush=True)
        reports = []
        while (line := process.stdout.readline()) != "done\n":
            assert line, "the VM ended early"
            reports.append(parse_report(line))
        if daemon:
            process.kill()
            process.wait()
            pause.close()
        stacks = [it for call, it in zip(client.calls(), client.stacks()) if is_reported(call)]
    assert len(stacks) == len(reports) >= len(scenes)
    return [Probed(*report, stack) for report, stack in zip(reports, stacks)]


def plain(frames):
    """JDK 11 makes the suffix of a hidden class up when it is asked for the name."""
    return [(re.sub(r"/\w+", "", name or ""), file, line) for name, file, line in frames]


def assert_equal_to_trace(probed):
    title, expected, stack = probed
    ours = java_frames(stack)
    if "virtual" in title:  # Java's trace leaves the carrier thread out
        assert ours[-1][0].endswith("ForkJoinWorkerThread.run"), stack
        ours = ours[: [name for name, _, _ in ours].index(CARRIER)]
        expected = [frame for frame in expected if frame[0] != CARRIER]
    assert plain(ours) == plain(expected), f"{title}: {stack}"
    assert stack.end == "complete" and not any(it.guessed for it in stack.frames), stack


def check_scenes(client, java, *flags, scenes=SCENES, rounds=WARM_ROUNDS, daemon=None):
    flags = [*SHOW_HIDDEN, *COMPILE_AT_ONCE, *flags]
    results = run_scenes(client, java, scenes, *flags, rounds=rounds, daemon=daemon)
    for probed in results:
        title, _, stack = probed
        assert_equal_to_trace(probed)
        assert stack.functions[:3] == ["java_probe", "Java_Scenes_probe", "Scenes.probe"]
        if "passes" in title:
            order = [it for it in stack.functions if it and it.endswith(("descend", "relay"))]
            one_pass = ["Java_Scenes_relay", "Scenes.relay", "Scenes.descend"]
            assert order == ["Scenes.descend", *one_pass * 3]
        if title in ("cold calls", "warm calls"):
            inlined = any(it.inlined for it in stack.frames if it.kind == "java")
            assert inlined == (title == "warm calls"), stack


def check_moved_lines(daemon, client, java):
    flags = [*SHOW_HIDDEN, SERIAL]
    results = run_scenes(client, java, ["Copies$Moved"], *flags, rounds=0, daemon=daemon)
    assert len({tuple(probed.expected) for probed in results}) == 12
    for probed in results:
        assert_equal_to_trace(probed)


def sample(client, cgroup, process, count, until=lambda: True):
    """Samples a VM `count` times and then `until()`, or to its end, and returns the stacks."""
    if machine.GUEST:  # the guests can't sample a cgroup
        client.follow(process.pid)
    else:
        client.follow_cgroup(cgroup)
    client.watch(process.pid)
    client.attach(perf_event(99 if machine.GUEST else 999))

    def enough():
        client.poll()
        return process.poll() is not None or (client.totals().get("ids", 0) >= count and until())

    machine.wait_until(enough, f"{count} samples", 10 * machine.TIMEOUT)
    client.detach()
    return client.samples()


def assert_complete_and_named(stacks, function, share=0.99):
    ends = collections.Counter(stack.end for stack in stacks)
    names = [name for stack in stacks for name, _, _ in java_frames(stack)]
    guessed = sum(map(guesses_a_caller, stacks))
    print(f"{dict(ends)}, {guessed} with a guess; {names.count(None)} of {len(names)} unnamed")
    broken = "\n".join([str(stack) for stack in stacks if stack.end != "complete"][:5])
    assert ends["complete"] >= share * len(stacks), broken
    unnamed = [it for it in stacks if None in (name for name, _, _ in java_frames(it))]
    assert not unnamed, "\n".join(map(str, unnamed[:5]))
    assert function in names


def check_server(client, cgroup, java, count):
    with started(java, "Server", cgroup=cgroup) as process:
        assert_complete_and_named(sample(client, cgroup, process, count), "Server.handle")


# The instructions at which a compiled frame is not whole, by their first bytes.
EDGES = {
    "x86_64": {
        "prologue": rb"\x89\x84\x24|\x55|\x48[\x81\x83]\xec|\x48\x89\x6c\x24",
        "epilogue": rb"\x5d|\xc3|\x49\x3b[\x67\xa7]|\x41\x85\x02|\x4d\x8b[\x57\x97]",
    },
    "aarch64": {
        "prologue": rb"\x1f\x20\x03\xd5|\xff..\xd1|\xfd..\xa9",
        "epilogue": rb"\xff..\x91|\xff\x63\x28\xeb|\xc0\x03\x5f\xd6",
    },
}[machine.ARCHITECTURE]


def check_edges(client, cgroup, java, *flags):
    """The VM's list of its code says which method a sample is in, and the code there which part."""
    commands = ["quiet", "compileonly,Edges::*", "dontinline,Edges::edge*"]
    flags = [*flags, *(f"-XX:CompileCommand={it}" for it in commands)]
    with started(java, *flags, *COMPILE_AT_ONCE, SERIAL, "Edges", cgroup=cgroup) as process:
        listed = process.stdout.readline().replace("\t", "\n")
        depths, parts = {}, {}
        with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
            for depth, start, end in re.findall(r"Edges\.edge(\d).*, (\w+) - (\w+)\]", listed):
                for ip in range(int(start, 16), int(end, 16)):
                    code = os.pread(memory.fileno(), 4, ip)
                    depths[ip] = int(depth)
                    parts[ip] = [it for it in EDGES if re.match(EDGES[it], code, re.S)]

        def ips():
            return [call.ip for call in client.calls() if call.result > 0]

        def seen():
            return collections.Counter(part for ip in ips() for part in parts.get(ip, ()))

        # Some CPUs take only one interrupt in a thousand in a prologue.
        stacks = sample(client, cgroup, process, 500, lambda: seen().keys() == EDGES.keys())
    for ip, stack in zip(ips(), stacks):
        if ip in depths:
            edges = [f"Edges.edge{it}" for it in range(depths[ip], 0, -1)]
            expected = [*edges, "Edges.loop", "Edges.main"]
            assert [name for name, _, _ in java_frames(stack)] == expected, stack
            assert stack.end == "complete" and not any(it.guessed for it in stack.frames), stack
    print(f"{dict(seen())} of {len(stacks)} samples")
    assert seen().keys() == EDGES.keys()


def check_javac(client, cgroup, java, scratch, package="java/util/concurrent"):
    """It compiles a package of its own JDK and those below that, and is sampled to its exit."""
    with zipfile.ZipFile(java.parents[1] / "lib" / "src.zip") as archive:
        names = [it for it in archive.namelist() if it.startswith(f"java.base/{package}/")]
        archive.extractall(scratch, names)
    options = ["--patch-module", "java.base=java.base", "-XDignore.symbol.file", "-d", "classes"]
    sources = [name for name in names if name.endswith(".java")]
    argv = [java.with_name("javac"), "-J-XX:-UsePerfData", "-nowarn", *options, *sources]
    with Process(argv, held=False, cgroup=cgroup, cwd=scratch) as process:
        stacks = sample(client, cgroup, process, 60_000)
        assert process.poll() in (0, None)
    assert_complete_and_named(stacks, "com.sun.tools.javac.comp.Attr.attribClass")


# The callers of each method in Churn.java, with N for the number of a copy.
CHURN_CALLERS = {
    "CopyN.leafN": {"CopyN.middleN", "CopyN.rareN", "CopyN.applyAsInt"},
    "CopyN.rareN": {"CopyN.middleN"},
    "CopyN.middleN": {"CopyN.applyAsInt"},
    "CopyN.applyAsInt": {"Churn.byR"},
    **{f"Churn.by{rest}": {"Churn.use"} for rest in range(3)},
    "Churn.use": {"Churn.main"},
}


def churn_callers(name):
    """The names that may follow this one in a stack, or None if it is not part of the churn."""
    number = re.search(r"Copy(\d+)|$", name)[1] or "0000000"
    callers = CHURN_CALLERS.get(name.replace(number, "N").removeprefix("Churn$"))
    return callers and {
        it.replace("Copy", "Churn$Copy").replace("N", number).replace("R", str(int(number) % 3))
        for it in callers
    }


def check_churn(client, cgroup, java, count, scratch):
    log = scratch / "unloading"
    flags = ["-XX:ReservedCodeCacheSize=4m", "-Xmx32m", f"-Xlog:class+unload:file={log}"]
    with started(java, *flags, *COMPILE_AT_ONCE, "Churn", cgroup=cgroup) as process:
        stacks = sample(client, cgroup, process, count)
    pairs = collections.Counter()
    for stack in stacks:
        names = [name for name, _, _ in java_frames(stack)]
        for callee, caller in zip(names, names[1:]):
            if callee and caller and (callers := churn_callers(callee)):
                assert caller in callers, stack
                pairs[callee] += 1
    copies = {name.partition(".")[0] for name in pairs}
    unloaded = log.read_text().count("Churn$Copy")
    complete = sum(stack.end == "complete" for stack in stacks)
    print(f"{pairs.total()} pairs in {len(copies)} classes, {unloaded} unloaded")
    print(f"{complete} of {len(stacks)} stacks complete")
    assert len(copies) >= 10 and unloaded >= 10
