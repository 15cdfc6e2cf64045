"""A stack at every instruction of the VM's intrinsics, and of code that it has no record for.

Expected names and extents are those that -XX:+PrintStubCode prints.
"""

import bisect
import itertools
import re
from pathlib import Path

import pytest
from harness import machine
from hotspot_stepping import NO_SAFEPOINTS, step_between_marks
from hotspot_support import (
    COMPILE_AT_ONCE,
    NEWEST,
    SOURCES,
    guesses_a_caller,
    java_frames,
    jdk,
    library,
    started,
    stripped,
)

RUNTIMES = ["java"]

# Each part of Intrinsics.java, with some of the routines that it reaches in every version.
PARTS = {
    "sha512": ["sha512_implCompress$", "sha512_implCompressMB"],
    "digests": ["sha256_implCompress"],
    "ciphers": ["cipherBlockChaining_encrypt", "cipherBlockChaining_decrypt", "counterMode"],
    "streams": ["ghash|galois"],
    "codes": ["CRC32$", "CRC32C"],
    "numbers": ["multiplyToLen", "squareToLen"],
    "functions": ["[Ss]in", "[Cc]os", "[Tt]an", "[Ee]xp", "[Ll]og$", "[Ll]og10", "[Pp]ow"],
    "overflows": ["d2i_fixup", "d2l_fixup", "f2i_fixup", "f2l_fixup"],
    "arrays": ["jbyte_", "jshort_", "jint_", "jlong_", "oop_", "checkcast_", "Mismatch"],
}
TIERS = {"c2": ["-XX:-TieredCompilation", "-XX:CompileThreshold=300"]}
TIERS |= {"c1": ["-XX:TieredStopAtLevel=1"], "interpreter": ["-Xint"]}
ALL_RECORDS = "-XX:+DebugNonSafepoints"


def read_routines(log):
    found = re.findall(r"^StubRoutines::(.*) \[(0x\w+), (0x\w+)[][]", log.read_text(), re.M)
    return sorted((int(start, 16), int(end, 16), name) for name, start, end in found)


def run_parts(client, scratch, java, tier, parts, *flags):
    """Returns each step's stack, and the name of the routine that it is in or None."""
    log = scratch / "stubs"
    printing = ["+PrintStubCode", "-DisplayVMOutput", "+LogVMOutput", f"LogFile={log}"]
    apart = ["play", "opaque", *parts]
    commands = ["quiet", *(f"dontinline,Intrinsics::{it}" for it in apart)]
    flags = ["-Xlog:disable", *NO_SAFEPOINTS, *COMPILE_AT_ONCE, *TIERS[tier], *flags]
    flags += [f"-XX:{it}" for it in (*printing, *(f"CompileCommand={it}" for it in commands))]
    rounds = 1 if tier == "interpreter" else 1000
    with started(java, *flags, "Intrinsics", library("steps"), rounds, *parts) as process:
        step_between_marks(client, process)
        steps = list(zip(client.calls(), client.stacks()))
        process.stdin.close()
        process.wait()  # only then is the log whole
    routines = read_routines(log)

    def routine_at(ip):
        start, end, name = routines[bisect.bisect(routines, (ip + 1,)) - 1]
        name = re.sub(r"^Stub Generator (.*)_stub$", r"\1", name)
        return name.removesuffix("_stub (stub gen)") if start <= ip < end else None

    return [(stack, routine_at(call.ip)) for call, stack in steps]


def real_calls(frames):
    return [it.function for it in frames if it.kind == "java" and not it.inlined]


def check_intrinsics(client, scratch, java, tier, parts, *flags):
    """A routine's callers are those of the instruction that called it."""
    steps = run_parts(client, scratch, java, tier, parts, *flags)
    seen, callers = set(), None
    for stack, routine in steps:
        if not routine:
            callers = callers if stack.frames[0].kind != "java" else stack
            continue
        assert stack.functions[0] == routine and stack.end == "complete", str(stack)
        ours = real_calls(stack.frames[1:])
        assert ours[-2:] == ["Intrinsics.play", "Intrinsics.main"], str(stack)
        assert real_calls(callers.frames)[-len(ours) :] == ours, f"{stack} after {callers}"
        assert len(real_calls(callers.frames)) - len(ours) <= (not callers.frames[0].file)
        # Compiled code pushes the argument of these.
        assert "fixup" in routine or not guesses_a_caller(stack), str(stack)
        seen.add(routine)
    print(f"{sum(bool(it) for _, it in steps)} of {len(steps)} steps in {len(seen)}: {seen}")
    return seen


def assert_reached(seen, parts):
    for pattern in itertools.chain(*(PARTS[part] for part in parts)):
        assert any(re.search(pattern, name) for name in seen), pattern


def require_instructions():
    """The VM makes these routines only for a processor that can run them."""
    flags = set(Path("/proc/cpuinfo").read_text().split())
    if machine.ARCHITECTURE != "x86_64" or not {"avx2", "bmi2", "aes", "adx"} <= flags:
        pytest.skip("it needs x86-64 with AVX2, BMI2, AES and ADX")


def test_routines_with_and_without_frame_pointer(client, scratch):
    require_instructions()
    parts = ["sha512", "functions", "overflows", "arrays"]
    assert_reached(check_intrinsics(client, scratch, jdk("installed"), "c2", parts), parts)


@pytest.mark.runtimes
@pytest.mark.parametrize("version", [11, 17, 21, 25, 26, NEWEST])
@pytest.mark.parametrize("half", [0, 1])
def test_every_routine(client, scratch, version, half):
    require_instructions()
    parts = list(PARTS)[half::2]
    assert_reached(check_intrinsics(client, scratch, jdk(version), "c2", parts), parts)


@pytest.mark.runtimes
@pytest.mark.parametrize("version", [17, NEWEST])
@pytest.mark.parametrize("tier", ["c1", "interpreter"])
def test_routines_under_other_tiers(client, scratch, version, tier):
    require_instructions()
    parts = ["functions"] + ["arrays", "buffers"] * (tier == "c1")
    seen = check_intrinsics(client, scratch, jdk(version), tier, parts)
    assert_reached(seen, ["functions"])
    assert ("unsafe_arraycopy" in seen) == (tier == "c1")


@pytest.mark.runtimes
@pytest.mark.parametrize("collector", ["Z", "Shenandoah", "Parallel"])
def test_routines_with_other_barriers(client, scratch, collector):
    flag = f"-XX:+Use{collector}GC"
    assert_reached(check_intrinsics(client, scratch, jdk(25), "c2", ["arrays"], flag), ["arrays"])


@pytest.mark.runtimes
def test_routine_of_a_stripped_vm_has_its_callers(client, scratch):
    require_instructions()
    steps = run_parts(client, scratch, stripped(jdk(25), scratch), "c2", ["sha512"])
    hashing = [stack for stack, routine in steps if routine and "sha512" in routine]
    assert hashing
    for stack in hashing:
        assert stack.functions[0].startswith("StubRoutines") and stack.end == "complete", str(stack)
        assert real_calls(stack.frames)[-3:] == [
            f"Intrinsics.{it}" for it in ("sha512", "play", "main")
        ]


def place(method, text):
    """The frame of a method at the only line that ends with a text."""
    lines = (SOURCES / "Intrinsics.java").read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if line.endswith(text)]
    return f"Intrinsics.{method}", "Intrinsics.java", number


@pytest.mark.parametrize("version", ["installed", pytest.param(NEWEST, marks=pytest.mark.runtimes)])
@pytest.mark.parametrize("flags", [[], [ALL_RECORDS]], ids=["default", "all_records"])
def test_only_what_the_vm_records_is_certain(client, scratch, version, flags):
    steps = run_parts(client, scratch, jdk(version), "c2", ["inlined"], *flags)
    copying = [stack for stack, routine in steps if routine]
    calling = [stack for stack, _ in steps if stack.functions[0] == "Intrinsics.opaque"]
    assert copying and calling
    for stack in calling:
        expected = [place("innocent", " opaque();"), place("inlined", " innocent();")]
        assert java_frames(stack)[1:3] == expected, str(stack)
        assert stack.frames[1].inlined and not any(it.guessed for it in stack.frames), str(stack)
    for stack in copying:
        certain = [(it.function, it.file, it.line) for it in stack.frames[1:] if not it.guessed]
        outer = [place("play", " inlined(); break;")]
        recorded = [place("copies", "(IN, 0, OUT, 0, length);"), place("inlined", " copies();")]
        unrecorded = [("Intrinsics.inlined", "Intrinsics.java", 0)]
        assert certain[:2] == unrecorded + outer or (flags and certain[:3] == recorded + outer)
    # These run before the copy, and none of them is a call or a safepoint.
    before = [stack for stack, _ in itertools.takewhile(lambda step: not step[1], steps)]
    inlined = [
        it
        for stack in before
        if "Intrinsics.inlined" in stack.functions
        for it in stack.frames
        if it.inlined
    ]
    certain = {it.function for it in inlined if not it.guessed}
    assert inlined and ("Intrinsics.copies" in certain if flags else not certain)
