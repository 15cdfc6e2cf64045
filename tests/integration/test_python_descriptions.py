"""From 3.13 a release is read by its own _Py_DebugOffsets, whatever its number."""

import re
import struct

import pytest
import stackctl_support as stackctl
from harness import elf, machine, workloads
from python_support import (
    NEWEST,
    check_scenes,
    from_conda,
    python_frames,
    run_script,
    stripped,
    version_id,
)

RUNTIMES = ["python", "jit"]

FUTURE = 0x036300A1  # 3.99.0a1

OLDER = ["3.13.0=*_cp313", "3.13.13=*_cp313t", "3.14.6=*_cp314", "3.14.6=*_cp314t"]

# Those that stackd reads.
MEMBERS = {
    "runtime_state": ["interpreters_head"],
    "interpreter_state": ["next", "threads_head"],
    "thread_state": ["next", "current_frame", "thread_id"],
    "interpreter_frame": ["previous", "executable", "instr_ptr", "owner"],
    "code_object": ["filename", "qualname", "linetable", "firstlineno", "co_code_adaptive"],
    "pyobject": ["ob_type"],
    "bytes_object": ["ob_size", "ob_sval"],
    "unicode_object": ["size", "state", "length", "asciiobject_size"],
}
NAMES = [f"{section}.{member}" for section, members in MEMBERS.items() for member in members]

LIST_PLACES = """
#define Py_BUILD_CORE 1
#include <Python.h>
#include <internal/pycore_runtime.h>
#define PLACE(member) printf(#member " %%zu\\n", offsetof(_Py_DebugOffsets, member) / 8);
int main(void) { %s printf("end %%zu\\n", sizeof(_Py_DebugOffsets) / 8); }
"""


class Copy:
    """A copy of a release, with its description as `numbers`. Its own headers give `places`."""

    def __init__(self, version, folder):
        original = from_conda(version)
        [include] = original.parents[1].glob("include/python3*")
        flags = [f"-I{include}{below}" for below in ("", "/internal", "/internal/mimalloc")]
        source = LIST_PLACES % " ".join(map("PLACE({})".format, [*NAMES, *MEMBERS]))
        listed = machine.run([workloads.build_text(source, flags=flags)]).stdout.splitlines()
        self.places = {name: int(place) for name, place in map(str.split, listed)}
        self.path = stripped(original, folder)
        self.content = bytearray(self.path.read_bytes())
        self.format = f"<{self.places['end']}Q"
        self.numbers = list(struct.unpack_from(self.format, self.content, self.at("_PyRuntime")))

    def at(self, symbol):
        exported = machine.run(["nm", "--dynamic", self.path]).stdout
        address = int(re.search(rf"(\w+) \w {symbol}$", exported, re.M)[1], 16)
        segments = elf.segments(self.path)
        return next(address - va + at for at, va, size in segments if 0 <= address - va < size)

    def save_as_future(self):
        self.numbers[1] = FUTURE
        struct.pack_into(self.format, self.content, self.at("_PyRuntime"), *self.numbers)
        struct.pack_into("<Q", self.content, self.at("Py_Version"), FUTURE)
        self.path.write_bytes(self.content)
        return self.path


def versions():
    older = [pytest.param(it, id=version_id(it), marks=pytest.mark.runtimes) for it in OLDER]
    return [*older, pytest.param(NEWEST, id=version_id(NEWEST), marks=pytest.mark.installs)]


@pytest.mark.installs
def test_release_that_no_table_has(client):
    check_scenes(client, from_conda(NEWEST))


@pytest.mark.parametrize("version", versions())
def test_future_release_whose_numbers_have_moved(client, scratch, version):
    """Each release so far has added members to sections, and whole sections."""
    copy = Copy(version, scratch)
    texts = copy.places["bytes_object"]
    del copy.numbers[slice(texts - 9, texts)]  # makes room, since the size must stay
    for before in "pyobject", "code_object", "interpreter_frame", "thread_state":
        at = copy.places[before]
        copy.numbers[at:at] = [48, 40]
    copy.numbers.insert(copy.places["thread_state.thread_id"] + 2, 104)
    check_scenes(client, copy.save_as_future(), ["calls", "threads", "names"])


@pytest.mark.runtimes
def test_threads_are_found_without_a_search(client, scratch):
    """The lists of threads are put out of reach, at the last word of an interpreter."""
    copy = Copy(NEWEST, scratch)
    size = copy.numbers[copy.places["interpreter_state"]]
    copy.numbers[copy.places["interpreter_state.threads_head"]] = size - 8
    check_scenes(client, copy.save_as_future(), ["threads"])


@pytest.mark.installs
def test_refusal_names_the_version(daemon, scratch):
    """The two names have changed places, so frames would be called by their file."""
    copy = Copy(NEWEST, scratch)
    name, file = (copy.places[f"code_object.{it}"] for it in ("qualname", "filename"))
    copy.numbers[name], copy.numbers[file] = copy.numbers[file], copy.numbers[name]
    command = [copy.save_as_future(), "-c", "import os; os.getppid()"]
    options = ["--socket", daemon.socket, "-f", "json", "--", *command]
    result = stackctl.run("trace", "tracepoint:syscalls:sys_enter_getppid", *options)
    assert {event.end for event in stackctl.parse(result.stdout)} == {"runtime_unsupported"}
    assert f"{copy.path} runs Python 3.99.0a1," in result.stderr.splitlines()[-2]


@pytest.mark.runtimes
@pytest.mark.parametrize("change", [8, -8])
@pytest.mark.parametrize("member", NAMES)
@pytest.mark.parametrize("version", [NEWEST, "3.14.6=*_cp314t"], ids=version_id)
def test_damage_gives_no_wrong_frames(client, scratch, version, member, change):
    """Nothing in the file shows a wrong offset of the instruction, which costs only the lines."""
    copy = Copy(version, scratch)
    copy.numbers[copy.places[member]] += change
    copy.numbers[copy.places[member]] %= 1 << 64
    for stack, expected in run_script(client, copy.save_as_future(), "scenes.py", "generators"):
        if member.endswith("instr_ptr"):
            expected = [[name, file, 0] for name, file, _ in expected]
        assert all(frame in expected for frame in python_frames(stack)), stack
        assert python_frames(stack) == expected or stack.end != "complete", stack
