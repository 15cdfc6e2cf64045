"""As work.cc, with JSON. Under PYTHONMALLOC=malloc each object is an allocation."""

import json
import sys
import time

TEXT = json.dumps([{"id": n, "name": f"item {n}", "tags": ["a b", n / 2]} for n in range(1000)])

for _ in sys.stdin:
    begin = time.monotonic_ns()
    for _ in range(40):
        json.loads(TEXT)
    print(time.monotonic_ns() - begin, flush=True)
