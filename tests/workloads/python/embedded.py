"""Scenes that need no extension module."""

from bare_probe import below, probe, wait_for_test


class Probed:
    def __init__(self):
        probe()


def generate():
    try:
        yield Probed()
    finally:
        probe()


wait_for_test()
probe()
below(3, next, generate())
