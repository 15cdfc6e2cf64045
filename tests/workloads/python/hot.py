"""Loops that run often enough for the JIT. With `forever` it stays busy, and else it probes."""

import collections
import sys

from probe import probe, wait_for_test

ROUNDS = 20000
FOREVER = sys.argv[2:] == ["forever"]

# A key that is missing calls out of a trace, where a branch would leave it.
table = collections.defaultdict(probe, dict.fromkeys(range(ROUNDS)))


def look_up(number):
    number = number * 3 // 3
    return table[number]


def numbers():
    for number in range(ROUNDS):
        yield look_up(number)


def loop(_):
    total = 0
    for number in range(ROUNDS):
        total += len(str(number))
        look_up(number)
        if number & 1:
            total += hash(table[number])
    for _ in numbers():
        total ^= total >> 3
    return total


def outer():
    for number in range(ROUNDS):
        look_up(number)
    sorted([0], key=loop)


wait_for_test()
for _ in range(3):
    outer()
while FOREVER:
    outer()
for key in range(ROUNDS - 10, ROUNDS):
    del table[key]
    outer()
    del table[key]
    loop(0)
