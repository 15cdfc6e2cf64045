"""Scenes with several interpreters. `busy` runs until it is killed."""

import os
import sys

import bare_probe
from bare_probe import below, frames, probe, wait_for_test

try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters

SETUP = f"""
import sys
sys.path.insert(0, {os.path.dirname(os.path.abspath(__file__))!r})
from subinterpreters import *
"""


def create():
    other = interpreters.create()
    assert not interpreters.run_string(other, SETUP)
    return other


def take_over(outer, first, step):
    bare_probe.outer, bare_probe.numbers = outer, iter(range(first + step, 1 << 22, step))


def enter(other, call):
    """A traceback has only its own interpreter's frames, so the other one is told of these."""
    source = f"take_over(%r, {next(bare_probe.numbers)}, {1 if bare_probe.outer else 100}); {call}"
    assert not interpreters.run_string(other, source % frames())


def calls():
    other = create()
    for depth in (0, 5, 2):
        below(depth, enter, other, "below(3, probe); probe()")
        probe()
    interpreters.destroy(other)


def innermost():
    other = create()
    below(2, enter, other, "below(1, probe)")
    probe()
    interpreters.destroy(other)


def nested():
    other = create()
    enter(other, "innermost()")
    interpreters.destroy(other)


def call_back():
    import ctypes

    bare_probe.outer = []
    ctypes.CFUNCTYPE(None)(probe)()


def again():
    """Before 3.12 a callback of ctypes runs in the state that the thread had first."""
    other = create()
    enter(other, "call_back()")
    interpreters.destroy(other)


def wait(ready, gate):
    os.write(ready, b".")
    os.read(gate, 1)


def threads():
    """One thread waits in an interpreter while others, none of which has made it, enter another."""
    import threading

    first, second = create(), create()
    ready, gate = os.pipe(), os.pipe()
    call = f"wait({ready[1]}, {gate[0]}); probe()"
    waiter = threading.Thread(target=enter, args=(first, call))
    waiter.start()
    os.read(ready[0], 1)
    probe()
    for call in ("probe()", "below(2, probe)"):
        thread = threading.Thread(target=enter, args=(second, call))
        thread.start()
        thread.join()
        enter(second, call)
    os.write(gate[1], b".")
    waiter.join()
    interpreters.destroy(first)
    interpreters.destroy(second)


def spin():
    while True:
        os.path.join(*map(str, range(20)))


def busy():
    other = create()
    wait_for_test()
    enter(other, "spin()")


if __name__ == "__main__":
    if sys.argv[1:] != ["busy"]:
        wait_for_test()
    for scene in sys.argv[1:]:
        globals()[scene]()
