"""Writes records for a script, two functions and code of each kind, for fuzz_records.c."""

import struct
import sys

SCRIPT, FUNCTION, BYTECODE, BASELINE, OPTIMISED, UNMAPPED = range(6)
NAME, SOURCE, POSITIONS, STEPS, BYTECODES, INLININGS, INLINED = range(7)
BUILTINS, SAFEPOINTS, EXITS, TRANSLATIONS, HEAD = range(7, 12)


def write(record):
    sys.stdout.buffer.write(struct.pack("H", len(record)) + record)


def piece(tag, field, data, unit=1, address=0):
    count = len(data) // unit
    write(struct.pack("Q5I4Q", tag, field, unit, 0, count, count, *[address] * 2, 0, 0) + data)


def item(tag, kind, parent, fields):
    for field, data in fields.items():
        piece(tag, field, data)
    write(struct.pack("Q2IQ4i24x", tag, HEAD, kind, parent, 3, 1, 0, 9))


positions = bytes([0, 8, 5, 12, 9, 0x84, 0x80, 0x80, 0x80, 0x10])
piece(1, SOURCE, b"unread", address=8)
item(1, SCRIPT, 0, {NAME: b"caf\xe9.js", SOURCE: b"a\r\nb\nccccc\rdd\n"})
piece(2, NAME, "größe_𝒳".encode("utf-16-le"), unit=2)
item(2, FUNCTION, 1, {})
item(3, FUNCTION, 1, {NAME: b"outer"})
item(4, BYTECODE, 2, {POSITIONS: positions[:4]})
bytecodes = bytes([4, 5, 9, 0, 6, 1, 1, 2, 2])
item(5, BASELINE, 2, {POSITIONS: positions[:4], STEPS: bytes([3, 2, 9, 40]), BYTECODES: bytecodes})
inlinings = struct.pack("Qi4x", 20, 0)
item(6, OPTIMISED, 3, {POSITIONS: positions, INLININGS: inlinings, INLINED: struct.pack("Q", 2)})
safepoints = struct.pack("4I", 0, 2, 1 | 1 << 4 | 1 << 7, 0) + bytes([7, 1, 90, 0, 40, 2, 94, 0])
basis = bytes([4, 0, 4, 4, 1, 2, 6, 0, 0, 5, 1, 1, 4, 0, 0, 0])
translations = basis + bytes([4, len(basis), 4, 4, 8 + 2, 2, 8, 18, 0])
exits = struct.pack("6Q", 0, 0, 0, 0, len(basis) << 32, 0)
fields = {SAFEPOINTS: safepoints, EXITS: exits, TRANSLATIONS: translations}
fields[BUILTINS] = struct.pack("2Q", 9, 3)
item(7, UNMAPPED, 3, {**fields, INLINED: struct.pack("2Q", 4, 4)})
