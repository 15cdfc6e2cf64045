"""wasm.py CONTAINER: writes a process with one module of WebAssembly, for fuzz_wasm.c.

Its code is in a "map" or a "vector".
"""

import struct
import sys

BASE, PLACE, CODE = 0x10000, 12, 0x900000
SCRIPT, INSTANCE, MODULE, ONE_BYTE_STRING, PAIR, ODDBALL = 200, 201, 202, 8, 9, 131

# The record, and then the NativeModule, to which much points back.
memory = bytearray(64 + 400)
native = BASE + 64


def put(data):
    address = BASE + len(memory)
    memory.extend(data + bytes(-len(data) % 8))
    return address


def words(*values):
    return struct.pack(f"{len(values)}Q", *values)


def on_heap(kind, fields):
    return put(words(put(struct.pack("12xH", kind)) + 1) + fields) + 1


def string(text):
    return on_heap(ONE_BYTE_STRING, struct.pack("4xI", len(text)) + text)


def sized(data):
    return bytes([len(data)]) + data


def code(start, index, positions=b"", inlinings=b""):
    sizes = struct.pack("7i", 128, 0, len(positions), len(inlinings), 0, 0, index)
    return put(words(native, start, 0, put(positions + inlinings)) + sizes)


names = b"\x02\x01" + sized(b"leaf") + b"\x03" + sized("größe".encode())
contents = b"\0asm\1\0\0\0\1" + sized(b"\0") + b"\0" + sized(sized(b"name") + b"\1" + sized(names))
positions = bytes([20, 8, 40, 0x80, 0x80, 0x80, 0x80, 0x20, 60, 2])
inlinings = struct.pack("<IBQIBQ", 2, 0, 8, 1, 1, 8 + (1 << 31))
table, function = code(CODE, -1), code(CODE + 128, 3, positions, inlinings)
if sys.argv[1] == "map":
    container = [put(words(0, 0, 0, put(words(0, 0, 0, 0, CODE + 128, function)), CODE, table))]
else:
    container = [put(words(table, function)), BASE + len(memory), BASE + len(memory)]
fields = words(put(words(put(contents), len(contents))), 0, table, 0, *container)
memory[64 : 64 + len(fields)] = fields

name = on_heap(PAIR, words(0, string(b"wasm://wasm/"), string(b"0123abcd")))
script = on_heap(SCRIPT, words(on_heap(ODDBALL, b""), name))
managed = on_heap(ODDBALL, words(put(words(0, 0, 0, put(words(native))))))
instance = on_heap(INSTANCE, words(on_heap(MODULE, words(0, 0, managed, script))))
struct.pack_into("Q2I2Q2I", memory, 0, 1, PLACE, 0, CODE + 128, instance, 64, 1)
sys.stdout.buffer.write(memory + bytes(64))
