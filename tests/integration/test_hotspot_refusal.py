"""A release is accepted or refused by what its tables say, whatever its number."""

import os
import re
import signal
import struct
from pathlib import Path

import pytest
import stackctl_support as stackctl
from harness import machine
from hotspot_support import (
    COMPILE_AT_ONCE,
    NEWEST,
    SHOW_HIDDEN,
    assert_equal_to_trace,
    java_frames,
    jdk,
    library,
    run_scenes,
    started,
)

RUNTIMES = ["java"]
VERSIONS = ["installed", pytest.param(NEWEST, marks=pytest.mark.runtimes)]


class Tables:
    """Those of a running VM, which it never reads itself."""

    def __init__(self, process):
        maps = Path(f"/proc/{process.pid}/maps").read_text()
        base, path = re.search(r"^(\w+)-.* (/.*libjvm.so)$", maps, re.M).groups()
        listed = re.findall(r"(\w+) . gHotSpotVM(\w+)", machine.run(["nm", "-D", path]).stdout)
        self.memory = open(f"/proc/{process.pid}/mem", "r+b", buffering=0)
        self.exports = {name: self.word(int(base, 16) + int(at, 16)) for at, name in listed}

    def word(self, address):
        return struct.unpack("Q", os.pread(self.memory.fileno(), 8, address))[0]

    def text(self, address):
        return os.pread(self.memory.fileno(), 100, self.word(address)).split(b"\0")[0].decode()

    def write(self, address, value, form="Q"):
        os.pwrite(self.memory.fileno(), struct.pack(form, value), address)

    def cell(self, table, column, **wanted):
        """The address of a column in the first row that has some texts."""
        row = self.exports[f"{table}s"]

        def at(name):
            return row + self.exports[f"{table}Entry{name}Offset"]

        while any(self.text(at(name)) != text for name, text in wanted.items()):
            row += self.exports[f"{table}EntryArrayStride"]
        return at(column)

    def field(self, name, column):
        owner, member = name.split("::")
        return self.cell("Struct", column, TypeName=owner, FieldName=member)


def claim_version_99(tables):
    address = tables.field("Abstract_VM_Version::_vm_major_version", "Address")
    tables.write(tables.word(address), 99, "i")


def rename_field(tables, name="CodeBlob::_frame_size"):
    cell = tables.field(name, "FieldName")
    tables.write(cell, tables.word(cell) + 1)


def hide_version(tables):
    rename_field(tables, "Abstract_VM_Version::_vm_major_version")


def widen_field(tables):
    wider = tables.word(tables.field("PcDesc::_pc_offset", "TypeString"))
    tables.write(tables.field("ConstMethod::_code_size", "TypeString"), wider)


def move_frame_slot(tables):
    name = "frame::interpreter_frame_sender_sp_offset"
    tables.write(tables.cell("IntConstant", "Value", Name=name), -3, "i")


def change_interpreter(tables):
    """It then seems as if the VM had yet to finish it."""
    queue = tables.word(tables.word(tables.field("AbstractInterpreter::_code", "Address")))
    tables.write(queue + tables.word(tables.field("StubQueue::_queue_end", "Offset")), 64, "i")


def run_changed(client, java, change, *flags, **options):
    def prepare(process):
        tables = Tables(process)
        with tables.memory:
            change(tables)
        client.watch(process.pid)

    return run_scenes(client, java, ["calls"], *flags, prepare=prepare, **options)


def version_of(java):
    return re.search(r'version "([\d.]+)', machine.run([java, "-version"]).stderr)[1]


@pytest.mark.parametrize("version", VERSIONS)
def test_unknown_number_works(client, version):
    flags = [*SHOW_HIDDEN, *COMPILE_AT_ONCE, "-XX:TieredStopAtLevel=1"]
    for probed in run_changed(client, jdk(version), claim_version_99, *flags, rounds=1000):
        assert_equal_to_trace(probed)


@pytest.mark.parametrize(
    "change", [rename_field, hide_version, widen_field, move_frame_slot, change_interpreter]
)
def test_unknown_description_gives_native_frames(client, change):
    for probed in run_changed(client, jdk("installed"), change, rounds=0):
        assert (probed.stack.end, java_frames(probed.stack)) == ("runtime_unsupported", [])
        assert probed.stack.functions[:2] == ["java_probe", "Java_Scenes_probe"]


@pytest.mark.parametrize("version", VERSIONS)
def test_late_refusal_is_reported_with_the_version(daemon, spawn, scratch, version):
    java = jdk(version)
    with started(java, "Scenes", library(), 0, "calls") as process:
        tables = Tables(process)
        with tables.memory:
            rename_field(tables)
        # The VM's own threads make this call all the time.
        arguments = ["tracepoint:syscalls:sys_enter_futex", "--socket", daemon.socket]
        tracer = stackctl.Tracer(spawn, scratch, *arguments, "-p", process.pid).wait_ready()
        machine.wait_until(lambda: tracer.events, "a stack")
        events = tracer.finish(signal.SIGINT)
    assert {event.end for event in events} == {"runtime_unsupported"}
    number = version_of(java)
    assert f"{java.resolve()} runs Java {number}, " in tracer.messages.splitlines()[-2]
    assert number in daemon.log
