"""Facts about ELF files, as binutils report them."""

import re
from pathlib import Path

from . import cache, machine


def build_id(path):
    """In hexadecimal, or None."""
    notes = cache.value(
        ["notes", cache.identity(path)], lambda: machine.run(["readelf", "-n", path]).stdout
    )
    found = re.search(r"Build ID: (\w+)", notes)
    return found and found[1]


def has_section(path, name):
    return name in machine.run(["readelf", "-SW", path]).stdout.split()


def segments(path):
    """(file offset, address, size in the file) of every loaded segment."""

    def read():
        rows = map(str.split, machine.run(["readelf", "-lW", path]).stdout.splitlines())
        return [[int(row[i], 16) for i in (1, 2, 4)] for row in rows if row[:1] == ["LOAD"]]

    return cache.value(["segments", cache.identity(path)], read)


def symbols(path):
    """(address, size, name) of every function, from the file and its installed debug file.

    Names are demangled and have no version.
    """
    identifier = build_id(path) or "none"
    debug_file = Path(f"/usr/lib/debug/.build-id/{identifier[:2]}/{identifier[2:]}.debug")
    tables = [[path], ["--dynamic", path]] + ([[debug_file]] if debug_file.exists() else [])
    found = set()
    for table in tables:
        text = machine.run(["nm", "--defined-only", "-S", "-C", *table], check=False).stdout
        for address, size, name in re.findall(r"^(\w+) (?:(\w+) )?[TtWwi] ([^@\n]+)", text, re.M):
            found.add((int(address, 16), int(size or "0", 16), name))
    return sorted(found)


def address_of(path, function):
    def find():
        addresses = {address for address, _, name in symbols(path) if name == function}
        assert len(addresses) == 1, f"{path} has {len(addresses)} functions named {function}"
        return addresses.pop()

    return cache.value(["address", cache.identity(path), function], find)


def offset_of(path, function):
    """The function's offset in the file, which is what a uprobe takes."""
    return offset_at(path, address_of(path, function))


def offset_at(path, address):
    return next(
        address - start + offset
        for offset, start, size in segments(path)
        if start <= address < start + size
    )
