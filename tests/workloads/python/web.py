"""A WSGI application. The query is a number to probe with, or empty for a page of work."""

import html
import json
import re
import string
import time

from bare_probe import below, probe

ROW = string.Template("<tr><td>$name</td><td>$words</td></tr>")
ITEMS = json.dumps([{"name": f"<item {at}>", "text": "some words " * at} for at in range(60)])


def render(item):
    words = len(re.findall(r"\w+", item["text"]))
    return ROW.substitute(name=html.escape(item["name"]), words=words)


def application(environ, start_response):
    number = int(environ["QUERY_STRING"] or 0)
    time.sleep(0.002 if number else 0)  # lets other requests run
    if number:
        below(number % 4, probe, number)
    page = "".join(map(render, json.loads(ITEMS))).encode()
    start_response("200 OK", [("Content-Length", str(len(page)))])
    return [page]
