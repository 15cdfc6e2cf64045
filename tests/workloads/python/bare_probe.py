"""As probe.py, for where ctypes does not load. Tests probe fsync(), which runs without the GIL."""

import os
import sys

SIGSTOP = 19

outer = []  # the frames of the interpreters that have entered this one
numbers = iter(range(1_000_000, 2_000_000, 10_000))


def wait_for_test():
    os.kill(os.getpid(), SIGSTOP)


def frames():
    frame, found = sys._getframe(1), []
    while frame:
        code = frame.f_code
        found.append([getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno])
        frame = frame.f_back
    return found + outer


def report(number, stack):
    os.write(1, (repr([os.getpid(), number, stack]).replace("'", '"') + "\n").encode())
    return number


def probe(number=None):
    try:
        os.fsync(report(number or next(numbers), frames()))
    except OSError:
        pass


def below(depth, function, *arguments):
    """Calls the function under that many more native calls of the interpreter."""
    if depth:
        return next(map(lambda _: below(depth - 1, function, *arguments), [0]))
    return function(*arguments)
