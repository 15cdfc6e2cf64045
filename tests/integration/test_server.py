"""The daemon's socket: who gets in, the caps, bad requests and a stock Varlink client."""

import contextlib
import errno
import fcntl
import json
import mmap
import os
import signal
import stat
from pathlib import Path

import pytest

from harness import cache, machine, workloads
from harness.probes import raw_tp, uprobe
from harness.varlink import VarlinkError

USER, GROUP = 4100, 4200


@contextlib.contextmanager
def acting_as(uid, gid, groups):
    own_groups = os.getgroups()
    try:
        os.setgroups(groups)
        os.setegid(gid)
        os.seteuid(uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(own_groups)


@pytest.fixture
def connect(cleanup):
    def connect_as(daemon, uid=0, gid=GROUP, groups=()):
        with acting_as(uid, gid, groups):
            return cleanup.enter_context(daemon.connect())

    return connect_as


def refusal(connection, method="GetStatus", **parameters):
    """The error's name without io.stackd, and its message."""
    with pytest.raises(VarlinkError) as caught:
        connection.call(method, **parameters)
    assert caught.value.parameters["errno"] in errno.errorcode
    return caught.value.name.removeprefix("io.stackd."), caught.value.parameters["message"]


def test_only_root_gets_in_by_default(daemon, connect):
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o600
    with pytest.raises(PermissionError):
        connect(daemon, USER)

    daemon.socket.chmod(0o666)
    name, message = refusal(connect(daemon, USER))
    assert name == "PermissionDenied"
    assert f"uid {USER}" in message and 'set "group"' in message


def test_the_group_gets_in(make_daemon, connect):
    daemon = make_daemon("--group", GROUP)
    status = daemon.socket.stat()
    assert (stat.S_IMODE(status.st_mode), status.st_gid) == (0o660, GROUP)
    assert connect(daemon, USER, GROUP).call("GetStatus")["pid"] == daemon.pid
    assert connect(daemon, USER, USER, [*range(5000, 5300), GROUP]).call("Open", abi=1)
    with pytest.raises(PermissionError):
        connect(daemon, USER, USER)

    daemon.socket.chmod(0o666)
    name, message = refusal(connect(daemon, USER, USER, [GROUP + 1]))
    assert name == "PermissionDenied"
    assert f"join the group with gid {GROUP}" in message


def test_a_reload_changes_who_gets_in(make_daemon, connect, scratch):
    config = scratch / "config.json"
    config.write_text(json.dumps({"group": GROUP}))
    daemon = make_daemon("--config", config)
    config.write_text(json.dumps({"group": GROUP + 1}))
    daemon.signal(signal.SIGHUP)
    daemon.wait_for_log("reloaded")
    assert connect(daemon, USER, GROUP + 1).call("GetStatus")
    with pytest.raises(PermissionError):
        connect(daemon, USER, GROUP)


def test_each_user_but_root_has_a_cap(make_daemon, connect):
    daemon = make_daemon("--group", GROUP, "--max-sessions-per-user", 2)
    held = [connect(daemon, uid) for uid in (USER, USER, USER + 1, 0, 0, 0)]
    assert all(connection.call("Open", abi=1) for connection in held)
    spare = [connect(daemon, USER) for _ in range(3)]
    for connection, cause in (spare[0], "2 sessions"), (spare[2], "limit of 4 connections"):
        name, message = refusal(connection, "Open", abi=1)
        assert name == "LimitReached"
        assert cause in message and "max_sessions_per_user" in message

    held[0].close()
    machine.wait_until(lambda: len(daemon.status()["sessions"]) == 5, "the session to end")
    assert spare[0].call("Open", abi=1)


def test_the_group_cannot_crowd_root_out(make_daemon, connect):
    daemon = make_daemon("--group", GROUP)
    crowd = [connect(daemon, USER + index % 8) for index in range(200)]
    assert "limit of 192" in refusal(crowd[-1])[1]
    assert daemon.status()["pid"] == daemon.pid


@pytest.mark.host_only
def test_the_cap_on_sessions(daemon, connect):
    for _ in range(128):
        connection = connect(daemon)
        connection.call("Open", abi=1, max_stacks=16, ring_size=1 << 20)
        for fd in connection.fds:
            os.close(fd)
    name, message = refusal(connect(daemon), "Open", abi=1)
    assert name == "LimitReached" and "128" in message
    assert len(daemon.status()["sessions"]) == 128


def test_the_cap_on_stacks(make_daemon, connect):
    daemon = make_daemon("--max-stacks-per-session", 100)
    assert connect(daemon).call("Open", abi=1)["max_stacks"] == 100
    name, message = refusal(connect(daemon), "Open", abi=1, max_stacks=101)
    assert name == "LimitReached" and "max_stacks_per_session" in message


def test_the_cap_on_entries(make_daemon, make_client):
    client = make_client(make_daemon("--max-entries-per-session", 1))
    with pytest.raises(OSError, match="max_entries_per_session"):
        client.load(uprobe(workloads.build("chain.c"), "leaf"), raw_tp())


def test_a_malformed_request_gets_one_message(daemon, connect):
    connection = connect(daemon)
    requests = {
        b"GET / HTTP/1.1\r\n\r\n": "not valid JSON",
        b'{"method": "\xff"}': "UTF-8",
        b"[" * 10000: "not valid JSON",
        b"{}": 'needs a "method"',
        b'{"method": "io.stackd.Open"}': "abi",
        b'{"method": "io.stackd.Open", "parameters": {"abi": "1"}}': '"abi" must be an integer',
    }
    for request, cause in requests.items():
        connection.send(request + b"\0")
        reply = connection.receive()
        assert reply["error"] == "io.stackd.BadRequest"
        assert cause in reply["parameters"]["message"]
    assert connection.call("GetStatus")["sessions"] == []


def test_methods_check_their_parameters(daemon, connect):
    connection = connect(daemon)
    assert refusal(connection, "Forget", ids=[])[0] == "NoSession"
    assert refusal(connection, "Open", abi=9999)[0] == "UnsupportedVersion"
    connection.call("Open", abi=1)
    with open("/dev/null") as null:
        for method, parameters in [
            ("Open", {"abi": 1}),
            ("GetEntry", {}),
            ("GetEntry", {"program": 1}),
            ("GetEntry", {"program": 0}),
            ("GetEntry", {"program": 0, "route": "scenic"}),
            ("Watch", {}),
            ("Watch", {"pidfd": 0}),
            ("Watch", {"cgroup": 0}),
            ("Forget", {"ids": 1}),
            ("Forget", {"ids": ["1"]}),
        ]:
            name, message = refusal(connection, method, fds=[null.fileno()], **parameters)
            assert name in ("BadRequest", "UnsupportedProgram"), (method, parameters, message)


def test_oversized_requests_leak_nothing(daemon, connect):
    def descriptors():
        return len(os.listdir(f"/proc/{daemon.pid}/fd"))

    witness = connect(daemon)
    witness.call("GetStatus")
    before = descriptors()
    with daemon.connect() as connection:
        assert "limit of 262144 bytes" in refusal(connection, text="x" * (4 << 20))[1]
    with daemon.connect() as connection:
        assert "limit of 16 descriptors" in refusal(connection, fds=[2] * 200)[1]
    with daemon.connect() as connection:
        connection.send(b'{"method": "never ends', fds=[2] * 16)
        assert witness.call("GetStatus")
    machine.wait_until(lambda: descriptors() == before, "the descriptors to be closed")


def test_the_tables_are_handed_out_read_only(daemon, connect, cleanup):
    connection = connect(daemon)
    connection.call("Open", abi=1)
    first = len(connection.fds)
    maps = connection.call("GetMaps")["maps"]
    for fd in connection.fds:
        cleanup.callback(os.close, fd)
    assert maps and sorted(maps.values()) == list(range(len(connection.fds) - first))

    for name, index in maps.items():
        fd = connection.fds[first + index]
        assert "map_type" in Path(f"/proc/self/fdinfo/{fd}").read_text()
        assert fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY, name
        with pytest.raises(PermissionError):
            mmap.mmap(fd, mmap.PAGESIZE)


def build_stock_client():
    source = Path(__file__).parent / "stock_varlink" / "main.go"

    def build(folder):
        go = {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "CGO_ENABLED": "0"}
        env = {**go, "GOCACHE": str(cache.FOLDER / "go"), "PATH": os.environ["PATH"]}
        machine.run([workloads.tool("go"), "build", "-o", folder / "client", source], env=env)

    return cache.folder(["stock varlink", cache.identity(source)], build) / "client"


@pytest.mark.host_only
def test_a_stock_varlink_client(daemon, connect):
    report = json.loads(machine.run([build_stock_client(), f"unix:{daemon.socket}"]).stdout)
    assert report["Product"] == "stackd"
    assert report["Methods"]["org.varlink.service"] == ["GetInfo", "GetInterfaceDescription"]
    assert {"Open", "GetEntry", "GetStatus"} <= set(report["Methods"]["io.stackd"])
    assert report["Status"]["pid"] == daemon.pid
    assert report["Unknown"] == {"method": "io.stackd.Nope"}

    for method in report["Methods"]["io.stackd"]:
        connection = connect(daemon)
        connection.send(json.dumps({"method": f"io.stackd.{method}"}).encode() + b"\0")
        assert connection.receive().get("error", "io.stackd.").startswith("io.stackd."), method
