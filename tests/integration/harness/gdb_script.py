"""Runs inside gdb: answers the request that gdb.py left in the environment.

Each frame of the answer is (module, ELF address, an address inside its instruction, function).
"""

import functools
import json
import os
import re
import struct

import gdb

PT_LOAD = 1


def execute(command):
    return gdb.execute(command, to_string=True)


def running():
    return gdb.selected_inferior().pid != 0


def mappings():
    with open(f"/proc/{gdb.selected_inferior().pid}/maps") as maps:
        rows = [line.rstrip("\n").split(None, 5) + [None] for line in maps]
    return [(*(int(bound, 16) for bound in row[0].split("-")), row[5]) for row in rows]


@functools.cache
def load_bias(base):
    """From the program headers of the ELF image that is mapped at `base`."""
    read = gdb.selected_inferior().read_memory
    table, size, count = struct.unpack("<32xQ14xHH", read(base, 58))
    headers = (struct.unpack("<I4xQQ", read(base + table + i * size, 24)) for i in range(count))
    return next(base - (address - offset) for kind, offset, address in headers if kind == PT_LOAD)


def module_bias(module, maps):
    bases = [start for start, _, name in maps if name == module]
    return load_bias(bases[0]) if bases else None


def function_at(address):
    found = re.match(r"(.*?)( \+ \d+)? in section ", execute(f"info symbol {address}"))
    return found and found[1]


def backtrace():
    maps = mappings()
    frames = []
    frame, interrupted = gdb.newest_frame(), True
    while frame and frame.pc():
        if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
            pc, is_signal = frame.pc(), frame.type() == gdb.SIGTRAMP_FRAME
            inside = pc if interrupted or is_signal else pc - 1
            module = next((name for start, end, name in maps if start <= inside < end), None)
            bias = module_bias(module, maps) if module else 0
            frames.append((module, pc - bias, inside - bias, function_at(inside)))
            interrupted = is_signal
        frame = frame.older()
    return frames


def named_backtrace(thread):
    """It begins with a frame that has the thread's name for a module."""
    thread.switch()
    return [(thread.name, 0, 0, None), *backtrace()]


def break_in_module(module, address):
    execute("set stop-on-solib-events 1")
    while (bias := module_bias(module, mappings())) is None:
        execute("continue")
    execute("set stop-on-solib-events 0")
    execute(f"break *{bias + address}")


def collect(request):
    execute("set backtrace past-main on")
    execute("set backtrace past-entry on")
    execute("set breakpoint pending on")
    execute("handle all nostop noprint pass")
    execute("starti")
    if "usdt" in request:
        execute(f"break -probe-stap {request['usdt']}")
    elif "syscall" in request:
        execute(f"catch syscall {request['syscall']}")
    else:
        break_in_module(request["module"], request["address"])

    hits, in_syscall = [], set()
    while len(hits) < request["limit"]:
        execute("continue")
        if not running():
            break
        # A catchpoint also stops on the way out of the system call.
        in_syscall ^= {gdb.selected_thread().num}
        if "syscall" in request and gdb.selected_thread().num not in in_syscall:
            continue
        if request.get("returned"):
            execute("finish")
        if request.get("threads"):
            return [named_backtrace(thread) for thread in gdb.selected_inferior().threads()]
        hits.append(backtrace())
    return hits


def main():
    request = json.loads(os.environ["ORACLE_REQUEST"])
    hits = collect(request)
    with open(request["answer"], "w") as answer:
        json.dump(hits, answer)


main()
