"""Real servers: gunicorn with gevent, uWSGI with two interpreters, and uvicorn with numpy."""

import collections
import contextlib
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import interpreters, machine, runtimes
from harness.probes import perf_event, syscall
from harness.processes import Process
from python_support import (
    ENVIRONMENT,
    NEWEST,
    SCRIPTS,
    assert_equal_to_traceback,
    from_conda,
    python_frames,
    wheels,
)

RUNTIMES = ["python", "jit"]

CLIENTS = 4


def gunicorn(path, program="gunicorn"):
    return [program, "--worker-class=gevent", f"--bind=unix:{path}", "--timeout=0", "web"]


def uwsgi(path, program="uwsgi_python3", threads=CLIENTS):
    mounts = [f"--mount=/{name}={SCRIPTS}/web.py" for name in ("first", "second")]
    options = ["--manage-script-name", "--disable-logging", "--die-on-term", f"--threads={threads}"]
    return [program, f"--http-socket={path}", *mounts, *options]


def uwsgi_without_threads(path):
    return uwsgi(path, threads=1)


def uvicorn(path, jit):
    python = from_conda(NEWEST)
    packages = wheels(python, "uvicorn==0.59.0", "starlette==1.11.2", "numpy==2.6.0")
    env = [f"PYTHONPATH={packages}:{SCRIPTS}", f"PYTHON_JIT={jit}", "OPENBLAS_NUM_THREADS=1"]
    options = [f"--uds={path}", "--log-level=warning", "numeric_web:application"]
    return ["env", *env, python, "-m", "uvicorn", *options]


class Server:
    def __init__(self, client, command, scratch, cleanup):
        self.path = scratch / "web.sock"
        self.output = cleanup.enter_context(tempfile.TemporaryFile("a+"))
        env = {**ENVIRONMENT, "PYTHONPATH": str(SCRIPTS)}
        options = {"held": False, "stdout": self.output, "env": env}
        process = cleanup.enter_context(Process(command(self.path), **options))
        machine.wait_until(self.answers, "the server")
        self.load([""] * 10 * CLIENTS)
        client.follow(self.worker(process.pid))
        client.watch(self.worker(process.pid))

    @staticmethod
    def worker(pid):
        with open(f"/proc/{pid}/task/{pid}/children") as children:
            return int(children.read() or pid)

    def answers(self):
        with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
            return self.request("first?")

    def request(self, target):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(machine.TIMEOUT)
            connection.connect(str(self.path))
            connection.sendall(f"GET /{target} HTTP/1.0\r\n\r\n".encode())
            reply = connection.makefile("rb").read()
        assert reply.endswith(b"</tr>"), reply
        return reply

    def load(self, queries):
        targets = [f"{'second' if at % 5 else 'first'}?{it}" for at, it in enumerate(queries)]
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(self.request, targets))


def check_requests(client, server):
    client.attach(syscall("fsync"))
    server.load(range(1_000_000, 1_000_060))
    server.output.seek(0)
    results = interpreters.pair_with_reports(client, server.output)
    assert len(results) == 60
    assert_equal_to_traceback(results)


def check_samples(client, server):
    client.attach(perf_event(interpreters.FREQUENCY))
    while client.totals()["ids"] < 6000:
        server.load([""] * 500)
    client.detach()
    stacks = client.stacks()
    whole = [stack for stack in stacks if stack.end == "complete"]
    in_python = [stack for stack in whole if python_frames(stack)]
    print(
        f"{len(whole)} of {len(stacks)} are whole, and {len(in_python)} of those have Python frames"
    )
    print(collections.Counter(stack.end for stack in stacks))
    assert len(whole) >= 0.995 * len(stacks)
    assert any("render" in stack.functions for stack in in_python)
    return len(in_python) / len(stacks)


@pytest.mark.parametrize("command", [gunicorn, uwsgi, uwsgi_without_threads])
def test_frames_equal_tracebacks(client, scratch, cleanup, command):
    check_requests(client, Server(client, command, scratch, cleanup))


@pytest.mark.runtimes
@pytest.mark.parametrize("command", [gunicorn, uwsgi])
def test_samples_are_whole(client, scratch, cleanup, command):
    check_samples(client, Server(client, command, scratch, cleanup))


@pytest.mark.runtimes
@pytest.mark.parametrize("check", [check_requests, check_samples])
@pytest.mark.parametrize("version", ["3.10", "3.13"])
@pytest.mark.parametrize("command", [gunicorn, uwsgi])
def test_versions(client, scratch, cleanup, command, version, check):
    prefix = runtimes.install(f"python={version}", "gunicorn", "gevent", "uwsgi")
    program = prefix / "bin" / command.__name__
    check(client, Server(client, lambda path: command(path, program), scratch, cleanup))


@pytest.mark.runtimes
@pytest.mark.parametrize("jit", [0, 1])
def test_uvicorn_frames_equal_tracebacks(client, scratch, cleanup, jit):
    check_requests(client, Server(client, lambda path: uvicorn(path, jit), scratch, cleanup))


@pytest.mark.runtimes
@pytest.mark.parametrize("jit", [0, 1])
def test_uvicorn_samples_are_whole(client, scratch, cleanup, jit):
    server = Server(client, lambda path: uvicorn(path, jit), scratch, cleanup)
    assert check_samples(client, server) >= 0.995
    for stack in client.stacks():
        leaf, *callers = [frame for frame in stack.frames if frame.kind != "kernel"]
        assert leaf.module or callers[0].kind != "gap", "generated code has lost its caller"
