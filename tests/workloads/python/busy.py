"""Keeps a CPU busy with the standard library until it is killed."""

import ast
import asyncio
import difflib
import fractions
import json
import os
import re
import signal
import textwrap
import zlib

with open(textwrap.__file__) as file:
    SOURCE = file.read()


async def fetch(number):
    await asyncio.sleep(0)
    return sum(fractions.Fraction(1, n) for n in range(1, number))


async def serve():
    return await asyncio.gather(*map(fetch, range(20)))


def work():
    tree = ast.parse(SOURCE)
    words = sorted(re.findall(r"\w+", ast.dump(tree)), key=lambda word: word.lower())
    zlib.compress(json.dumps(words, indent=1).encode())
    difflib.SequenceMatcher(None, SOURCE[:1000], textwrap.fill(SOURCE[:1000])).ratio()
    asyncio.run(serve())


def main():
    while True:
        work()


work()
os.kill(os.getpid(), signal.SIGSTOP)
main()
