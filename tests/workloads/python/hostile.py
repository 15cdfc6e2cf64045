"""Probes with its interpreter's structures overwritten, or with code objects without end."""

import ctypes
import mmap
import random
import sys

from probe import library, probe, wait_for_test

THREAD_STATE_SIZE = 256


def victim(address, word):
    library.python_probe_scribbled(ctypes.c_void_p(address), ctypes.c_uint64(word))


def scribble():
    """Each word of the thread's state, a frame, its code and its strings gets bad values."""
    ctypes.pythonapi.PyThreadState_Get.restype = ctypes.c_void_p
    code, frame = victim.__code__, sys._getframe()
    lines = getattr(code, "co_linetable", None) or code.co_lnotab
    areas = [(id(it), sys.getsizeof(it)) for it in (code, code.co_name, code.co_filename, lines)]
    areas.append((ctypes.pythonapi.PyThreadState_Get(), THREAD_STATE_SIZE))
    # From 3.11 a frame object has a pointer to the real frame after f_back.
    real_frame = ctypes.c_void_p.from_address(id(frame) + object.__basicsize__ + 8).value
    areas.append((real_frame if sys.version_info >= (3, 11) else id(frame), 128))
    chance = random.Random(1)
    for start, size in areas:
        for address in range(start, start + size, 8):
            for word in (0, 2**64 - 1, 2**31, start, id(code), chance.getrandbits(64)):
                victim(address, word)


def flood():
    """Each round is 4 MB of line tables, which the kernel's ring holds at once."""
    call = (lambda: library.python_probe(-1)).__code__
    for round_ in range(30):
        for number in range(16):
            name = f"flood_{round_}_{number}"
            code = call.replace(co_qualname=name, co_linetable=b"\xff" * 250_000)
            type(flood)(code, globals())()
        wait_for_test()


def hide_lines():
    """A page of a table of lines can't be read at the first probe, and can at the second."""
    source = "x = 0\n" * 20_000 + "library.python_probe(-1)\nprotect(mmap.PROT_READ)\nprobe()"
    code = compile(source, "long.py", "exec")
    page = (id(code.co_linetable) // mmap.PAGESIZE + 2) * mmap.PAGESIZE

    def protect(access):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(page), mmap.PAGESIZE, access) == 0

    protect(0)
    exec(code, {**globals(), "protect": protect})
    protect(mmap.PROT_READ | mmap.PROT_WRITE)


wait_for_test()
probe()
globals()[sys.argv[2]]()
probe()
