"""Parks asyncio tasks and named threads, prints what Python says of them, and waits for input.

Usage: tasks.py COUNT [busy]
"""

import asyncio
import contextlib
import gc
import json
import sys
import threading
import types

WRAPPERS = ["async_generator_asend", "async_generator_athrow", "anext_awaitable"]
WRAPPERS += ["coroutine_wrapper"]
PREFIXES = {"coroutine": "cr", "generator": "gi", "async_generator": "ag"}
kept = []


async def forever():
    kept.append(future := asyncio.get_running_loop().create_future())
    await future


async def descend(depth):
    await (descend(depth - 1) if depth else asyncio.sleep(1e6))


async def gathers():
    await asyncio.gather(descend(1), descend(2))


async def groups():
    async with asyncio.TaskGroup() as group:
        group.create_task(descend(3), name="naïve 任务 🐍")
        group.create_task(asyncio.Event().wait())


async def joins():
    await asyncio.create_task(forever(), name="joined")


async def produce():
    yield 1
    await forever()


async def iterates():
    async for _ in produce():
        pass


async def takes_next():
    items = produce()
    await anext(items)
    await anext(items, None)


async def closes():
    async def slow_to_close():
        try:
            yield
        finally:
            await forever()

    async with contextlib.aclosing(slow_to_close()) as items:
        await anext(items)


class Delegate:
    def __await__(self):
        return forever().__await__()


class Opaque:
    """Nothing tells that this iterator runs a coroutine."""

    def __await__(self):
        self.inner = forever()
        return self

    def __next__(self):
        return self.inner.send(None)


@types.coroutine
def old_style():
    yield from Delegate().__await__()


async def awaits(awaitable):
    await awaitable


def park(loop, count):
    scenes = [gathers(), groups(), joins(), iterates(), takes_next(), closes(), descend(40)]
    scenes += [awaits(old_style()), awaits(Opaque())]
    scenes += [descend(index % 3) for index in range(count)]
    kept.extend(map(loop.create_task, scenes))
    for _ in range(5):
        loop.call_soon(loop.stop)
        loop.run_forever()


async def left():
    await asyncio.sleep(0)


async def right():
    await asyncio.sleep(0)


async def alternate():
    while True:
        await left()
        await right()


async def churn():
    while True:
        await asyncio.gather(left(), right(), left())


def serve(loop, count, parked, busy):
    park(loop, count)
    parked.set()
    if busy:
        kept.append(loop.create_task(busy(), name=busy.__name__))
    loop.run_forever()


def describe(task):
    frames, link = [], task.get_coro()
    while (kind := type(link).__name__) in [*PREFIXES, *WRAPPERS]:
        if kind in WRAPPERS:
            link = gc.get_referents(link)[0]
            continue
        frame = getattr(link, f"{PREFIXES[kind]}_frame")
        frames.insert(0, [frame.f_code.co_qualname, frame.f_code.co_filename, frame.f_lineno])
        link = getattr(link, "gi_yieldfrom" if kind == "generator" else f"{PREFIXES[kind]}_await")
    future = task._fut_waiter
    awaited = future.get_name() if isinstance(future, asyncio.Task) else type(future).__name__
    return {
        "waiting": f"awaits {awaited}" if future else "ready",
        "end": "runtime_unreadable" if kind == "Opaque" else "complete",
        "frames": frames,
    }


async def main(count, is_busy):
    loops = [asyncio.new_event_loop() for _ in range(4)]
    threads = []
    for loop, busy in zip(loops, [alternate, churn]):
        parked = threading.Event()
        arguments = (loop, count // 2, parked, is_busy and busy)
        name = f"the loop that may {busy.__name__} ∞"
        threads.append(threading.Thread(target=serve, args=arguments, name=name, daemon=True))
        threads[-1].start()
        parked.wait()
    vars(threads[0])  # gives it a dict of its own
    ended = threading.Thread(target=park, args=(loops[2], 0))
    ended.start()
    ended.join()
    kept.append(loops[3].create_task(forever()))  # never starts

    tasks = [] if is_busy else [task for loop in loops for task in asyncio.all_tasks(loop)]
    report = {"tasks": {id(task): describe(task) for task in tasks}}
    report["threads"] = {thread.native_id: thread.name for thread in threads}
    report["parked"] = [id(it) for it in kept if isinstance(it, asyncio.Task)]
    print(json.dumps(report), flush=True)
    sys.stdin.readline()
    # Asking replaces a task's number with a text, so it comes after the dump.
    print(json.dumps({id(task): task.get_name() for task in tasks}), flush=True)
    sys.stdin.readline()


asyncio.run(main(int(sys.argv[1]), "busy" in sys.argv))
