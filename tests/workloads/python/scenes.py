"""Calls probe() in the scenes that the arguments after the first name."""

import asyncio
import contextlib
import os
import sys
import threading

from probe import Callback, library, probe, wait_for_test


class Outer:
    class Inner:
        def __init__(self):
            probe()

    @property
    def value(self):
        def nested():
            return [self.Inner() for _ in range(1)]

        return nested()


def calls():
    # Often enough for the interpreter to specialise the calls.
    for _ in range(20):
        Outer().value
    sorted([1], key=lambda _: probe())
    try:
        raise ValueError
    except ValueError:
        probe()


class Rare:
    def fail(self, *_):
        raise ValueError

    def __del__(self):
        probe()

    def __call__(self, *_):
        probe()

    __pos__ = __invert__ = __delattr__ = __delitem__ = __matmul__ = __call__
    __neg__ = __iter__ = __bool__ = __len__ = __getitem__ = fail


def rare_paths():
    """Profile-guided builds have these in the eval function's cold part."""
    operations = ["+R()", "~R()", "del R().a", "del R()[0]", "R() @ 1", "-R()", "[*R()]"]
    operations += ["a, b = R()", "not R()", "R()[0]", "raise R()", "{**R()}", "with R(): 0"]
    operations += ["raise 1 from R()", "raise ValueError from R()"]
    for operation in operations + ["a = R(); del a", "print(**R())", "sys.displayhook = R()"]:
        with contextlib.suppress(ValueError, TypeError, AttributeError):
            exec(operation, {"R": Rare, "sys": sys})
    exec(compile("0", "interactive", "single"))
    sys.displayhook = sys.__displayhook__


def generators():
    def inner():
        try:
            yield probe()
            yield probe()
        finally:
            probe()

    def outer():
        yield from inner()

    list(outer())
    for _ in outer():
        pass


def coroutines():
    async def inner():
        await asyncio.sleep(0)
        probe()

    async def outer():
        await inner()

    async def both():
        await asyncio.gather(outer(), outer())

    asyncio.run(both())


def threads():
    together = threading.Barrier(4)

    def work(depth):
        if depth:
            return work(depth - 1)
        together.wait()
        calls()

    started = [threading.Thread(target=work, args=(depth,)) for depth in range(4)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()
    library.python_relay_in_thread(Callback(lambda _: probe()))


def run_source(source, file):
    scope = {"probe": probe}
    exec(compile(source, file, "exec"), scope)
    scope.clear()


def names():
    for name in ("größe", "函数", "𠀀_beyond_16_bits", "long" * 200):
        run_source(f"def {name}():\n probe()\n{name}()", f'/tmp/{name}"<\n.py')


def long_code():
    filler = "x = [probe, probe]\n" * 1500 + "\n" * 700
    run_source(f"probe()\n{filler}for _ in 1, 2:\n probe(\n\n)\n{filler}probe()", "long.py")


def reuse():
    """Equal sizes make the allocator hand out the same addresses again."""
    for number in range(100, 200):
        run_source(f"def f{number}():\n probe()\nf{number}()", "same.py")
    for number in range(100, 200):
        run_source("def f():\n probe()\nf()", f"file{number}.py")
    for number in range(1, 30):
        run_source("def f():" + "\n" * number + " probe()\nf()", "same.py")


def forks():
    for number in range(4):
        if os.fork() == 0:
            run_source(f"def worker{number}():\n probe()\nworker{number}()", "worker.py")
            os._exit(0)
    for _ in range(4):
        os.wait()


def passes():
    @Callback
    def descend(left):
        if left:
            library.python_relay(descend, left - 1)
        else:
            probe()

    library.python_relay(descend, 59)


def recursion(left=900 if sys.version_info >= (3, 11) else 300):
    """Before 3.11 each call also has native frames, which count towards the same limit."""
    return recursion(left - 1) if left else probe()


if __name__ == "__main__":
    wait_for_test()
    for scene in sys.argv[2:]:
        globals()[scene]()
