"""An ASGI application that answers as web.py does, with Starlette and numpy."""

import numpy
from bare_probe import probe
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Route

random = numpy.random.default_rng(0)


def render(number):
    if number:
        numpy.vectorize(probe, otypes=[object])(number)
    matrix = random.normal(size=(64, 64))
    solution = numpy.linalg.solve(matrix @ matrix.T + numpy.eye(64), numpy.sort(matrix))
    peaks = numpy.percentile(abs(numpy.fft.rfft2(solution)), [50, 99])
    return HTMLResponse(f"<tr><td>{peaks}</td></tr>")


async def in_event_loop(request):
    return render(int(request.url.query or 0))


def in_thread(request):
    return render(int(request.url.query or 0))


application = Starlette(routes=[Route("/first", in_thread), Route("/second", in_event_loop)])
