"""Scenes in greenlets, as scenes.py has them without. `switching` runs until it is killed."""

import functools
import sys
import threading

import greenlet
from bare_probe import below
from probe import Callback, library, probe, wait_for_test

home = greenlet.getcurrent()


def task():
    while True:
        below(2, probe)
        greenlet.getcurrent().parent.switch()


def resumed():
    """The creator's frames are there at first, and then others have overwritten them."""
    others = [greenlet.greenlet(task) for _ in range(3)]
    for other, depth in zip(others, (0, 7, 3)):
        below(depth, other.switch)
    for depth in (0, 2, 12):
        for other in others:
            below(depth, other.switch)
            below(depth, probe)


def nested():
    greenlet.greenlet(lambda: greenlet.greenlet(resumed).switch()).switch()


class Probed:
    def __del__(self):
        probe()


def ending():
    def wait():
        try:
            home.switch()
        finally:
            probe()

    thrown, dropped = greenlet.greenlet(wait), greenlet.greenlet(wait)
    below(3, thrown.switch)
    below(3, dropped.switch)
    thrown.throw()
    del dropped
    # The argument outlives the greenlet's function.
    greenlet.greenlet(functools.partial(lambda _: None, Probed())).switch()


def starting():
    """The creator looks up `run`, in the very function that then starts the greenlet."""

    class Lazy(greenlet.greenlet):
        @property
        def run(self):
            probe()
            return probe

    Lazy().switch()


def threads():
    thread = threading.Thread(target=resumed)
    thread.start()
    thread.join()


def switching():
    def relayed(_):
        while True:
            home.switch()

    def relay():
        library.python_relay(Callback(relayed), 0)

    def plain():
        while True:
            home.switch()

    others = [greenlet.greenlet(relay), greenlet.greenlet(plain)]
    while True:
        for other in others:
            other.switch()
        greenlet.greenlet(int).switch()


if __name__ == "__main__":
    wait_for_test()
    for scene in sys.argv[2:]:
        globals()[scene]()
