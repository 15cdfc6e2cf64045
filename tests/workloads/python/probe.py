"""What the Python workloads share. Their first argument is python_probe.c as a library."""

import ctypes
import itertools
import json
import os
import signal
import sys
import traceback

library = ctypes.CDLL(sys.argv[1])
Callback = ctypes.CFUNCTYPE(None, ctypes.c_long)
numbers = itertools.count()


def wait_for_test():
    os.kill(os.getpid(), signal.SIGSTOP)


def report(number):
    """Prints the caller's frames as Python sees them, and returns `number`."""
    frames = [
        [getattr(frame.f_code, "co_qualname", frame.f_code.co_name), frame.f_code.co_filename, line]
        for frame, line in traceback.walk_stack(sys._getframe(1))
    ]
    os.write(1, json.dumps([os.getpid(), number, frames]).encode() + b"\n")
    return number


def probe():
    library.python_probe(report(next(numbers)))
