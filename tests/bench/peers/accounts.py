"""What a set of processes costs, by the kernel's books. Every tool is measured by this code."""

import array
import collections
import contextlib
import ctypes
import os
import re
import struct
from pathlib import Path
from typing import NamedTuple

PAGE = os.sysconf("SC_PAGE_SIZE")
PERF_EVENT_PROGRAM = 7
PROGRAM_ARRAY, ARRAY_OF_MAPS, HASH_OF_MAPS = 3, 12, 13
# In struct bpf_prog_info and struct bpf_map_info.
MAP_IDS_OFFSET, MAP_NAME_OFFSET = 52, 24
# In an entry of /proc/PID/pagemap.
PRESENT, FILE_OR_SHARED, FRAME = 1 << 63, 1 << 61, (1 << 55) - 1

libbpf = ctypes.CDLL("libbpf.so.1")


class Time(NamedTuple):
    """Seconds so far."""

    processes: float
    bpf: float
    sampling: float  # the part of `bpf` that the clock's ticks started
    samples: int

    def __sub__(self, earlier):
        return Time(*(now - then for now, then in zip(self, earlier)))

    @property
    def total(self):
        return self.processes + self.bpf


@contextlib.contextmanager
def bpf_statistics():
    """The kernel times BPF programs for as long as this descriptor is open."""
    fd = libbpf.bpf_enable_stats(0)
    assert fd >= 0, f"BPF_ENABLE_STATS: {os.strerror(-fd)}"
    try:
        yield
    finally:
        os.close(fd)


def _pids(cgroups):
    return [pid for it in cgroups for pid in (it.path / "cgroup.procs").read_text().split()]


def _numbers(fdinfo):
    return {key: int(it) for key, it in re.findall(r"^(\w+):\s+(\d+)$", fdinfo.read_text(), re.M)}


def _held(cgroups):
    """("map" or "prog", id) for each descriptor of a map, a program or a link."""
    for pid in _pids(cgroups):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for fdinfo in Path(f"/proc/{pid}/fdinfo").iterdir():
                with contextlib.suppress(FileNotFoundError):
                    numbers = _numbers(fdinfo)
                    kinds = [kind for kind in ("map", "prog") if f"{kind}_id" in numbers]
                    yield from ((kind, numbers[f"{kind}_id"]) for kind in kinds)


def _opened(objects):
    """(kind, descriptor, its fdinfo) once for each that still exists. The list may grow."""
    seen = set()
    for kind, number in objects:
        if (kind, number) in seen:
            continue
        seen.add((kind, number))
        if (fd := getattr(libbpf, f"bpf_{kind}_get_fd_by_id")(number)) >= 0:
            yield kind, fd, _numbers(Path(f"/proc/self/fdinfo/{fd}"))
            os.close(fd)


def _info(fd, request):
    info = ctypes.create_string_buffer(request, len(request))
    size = ctypes.c_uint32(len(request))
    assert libbpf.bpf_obj_get_info_by_fd(fd, info, ctypes.byref(size)) == 0
    return info.raw


def _maps_of_program(fd):
    ids = (ctypes.c_uint32 * 256)()
    _info(fd, bytes(MAP_IDS_OFFSET) + struct.pack("=IQ", len(ids), ctypes.addressof(ids)))
    return [("map", number) for number in ids if number]


def _members(fd, numbers):
    kinds = {PROGRAM_ARRAY: "prog", ARRAY_OF_MAPS: "map", HASH_OF_MAPS: "map"}
    if not (kind := kinds.get(numbers["map_type"])):
        return
    key, previous, member = ctypes.create_string_buffer(numbers["key_size"]), None, ctypes.c_int()
    while libbpf.bpf_map_get_next_key(fd, previous, key) == 0:
        if libbpf.bpf_map_lookup_elem(fd, key, ctypes.byref(member)) == 0:
            yield kind, member.value
        previous = key


def _bpf_bytes(cgroups):
    """Of all that the processes hold, and all that this leads to. Exact since Linux 6.4."""
    sizes, objects = collections.Counter(), list(_held(cgroups))
    for kind, fd, numbers in _opened(objects):
        if kind == "prog":
            sizes["bpf", "programs"] += numbers["memlock"]
            objects += _maps_of_program(fd)
        else:
            name = _info(fd, bytes(MAP_NAME_OFFSET + 16))[MAP_NAME_OFFSET:].split(b"\0")[0]
            sizes["bpf", name.decode()] += numbers["memlock"]
            objects += _members(fd, numbers)
    return sizes


def _add_pages(pid, frames, sizes):
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    mappings = re.findall(r"^(\w+)-(\w+)(?: \S+){4} *(.*)\n(?:.*\n)+?Rss: +(\d+)", smaps, re.M)
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        for start, end, name, resident in mappings:
            start, end = int(start, 16), int(end, 16)
            if name == "anon_inode:[perf_event]":
                sizes["bpf", "perf rings"] += end - start
            elif int(resident) and name != "anon_inode:bpf-map":
                entries = os.pread(pagemap.fileno(), (end - start) // PAGE * 8, start // PAGE * 8)
                for entry in array.array("Q", entries):
                    if entry & PRESENT and entry & FRAME not in frames:
                        frames.add(entry & FRAME)
                        kind = "files" if entry & FILE_OR_SHARED else "anonymous"
                        sizes[kind, os.path.basename(name)] += PAGE


def memory(processes, holders):
    """Bytes by ("anonymous", "files" or "bpf", name).

    These are the resident pages of the cgroups `processes`, each physical page once, and the BPF
    objects of the cgroups `holders`.
    """
    sizes, frames = _bpf_bytes(holders), set()
    for pid in _pids(processes):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            _add_pages(pid, frames, sizes)
    return sizes


def cpu_seconds(cgroup):
    return int(re.search(r"usage_usec (\d+)", (cgroup.path / "cpu.stat").read_text())[1]) / 1e6


def time_used(cgroups):
    """A program's time includes that of its tail calls."""
    held = [it for it in _held(cgroups) if it[0] == "prog"]
    programs = [numbers for _, _, numbers in _opened(held)]
    samplers = [it for it in programs if it["prog_type"] == PERF_EVENT_PROGRAM]
    return Time(
        sum(map(cpu_seconds, cgroups)),
        sum(it["run_time_ns"] for it in programs) / 1e9,
        sum(it["run_time_ns"] for it in samplers) / 1e9,
        sum(it["run_cnt"] for it in samplers),
    )
