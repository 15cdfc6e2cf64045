"""hung.py COUNT: that many threads wait for a lock, and then the first for its input."""

import os
import sys
import threading
import traceback

lock = threading.Lock()


def report():
    frames = [f"{frame.name}:{frame.lineno}" for frame in traceback.extract_stack()[-2::-1]]
    print(*frames, flush=True)
    return 1


def wait_for_lock(depth, arrived):
    return wait_for_lock(depth - 1, arrived) if depth else arrived.release() or lock.acquire()


def inner():
    os.read(0, report())


def outer():
    return sorted([0], key=lambda _: inner())


lock.acquire()
arrived = threading.Semaphore(0)
threading.stack_size(256 << 10)
for number in range(int(sys.argv[1])):
    threading.Thread(target=wait_for_lock, args=(number % 3, arrived), daemon=True).start()
    arrived.acquire()
outer()
