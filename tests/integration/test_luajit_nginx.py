"""Debian's nginx with its Lua module and OpenResty's LuaJIT. With -rP it prints the figures."""

import collections
import http.client
import itertools
import socket
from pathlib import Path

import pytest
from harness import cache, interpreters, machine
from harness.probes import perf_event, uprobe
from luajit_support import SCRIPTS, environment, lua_frames, module

RUNTIMES = ["lua"]
PACKAGES = ["nginx", "libnginx-mod-http-lua", "libnginx-mod-http-ndk", "libluajit2-5.1-2"]
PACKAGES += ["lua-resty-core", "lua-resty-lrucache", "libpcre3"]
SAMPLES = 10000

pytestmark = pytest.mark.runtimes


def unpack(folder):
    """These can't be installed beside the package luajit."""
    machine.run(["apt-get", "download", *PACKAGES], cwd=folder)
    for package in folder.glob("*.deb"):
        machine.run(["dpkg-deb", "--extract", package, folder])


class Nginx:
    """A master and one worker, with a connection to their socket."""

    def __init__(self, folder, spawn, client):
        root = cache.folder(["unpacked", PACKAGES], unpack)
        config = (SCRIPTS / "nginx.conf").read_text()
        for word, path in {"ROOT": root, "SCRIPTS": SCRIPTS, "SOCKET": folder / "socket"}.items():
            config = config.replace(f"@{word}@", str(path))
        (folder / "nginx.conf").write_text(config)
        libraries = f"{root}/usr/lib/{machine.MULTIARCH}:{root}/lib/{machine.MULTIARCH}"
        self.output = folder / "output"
        with self.output.open("w") as output:
            process = spawn(
                [root / "usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"],
                held=False,
                env={**environment(), "LD_LIBRARY_PATH": libraries},
                stdout=output,
            )
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        machine.wait_until(children.read_text, "the worker")
        self.connection = http.client.HTTPConnection("localhost")
        self.connection.sock = socket.socket(socket.AF_UNIX)
        self.connection.sock.settimeout(machine.TIMEOUT)
        self.connection.sock.connect(str(folder / "socket"))
        self.get("/page?user=first")
        client.follow(int(children.read_text()))
        client.watch(int(children.read_text()))

    def get(self, path):
        self.connection.request("GET", path)
        response = self.connection.getresponse()
        assert response.read() and response.status == 200


def test_handlers_frames_equal_backtraces(client, scratch, spawn):
    nginx = Nginx(scratch, spawn, client)
    client.attach(uprobe(module(), "lua_probe"))
    for _ in range(3):
        nginx.get("/report")
    results = interpreters.pair_with_reports(client, nginx.output.read_text().splitlines())
    interpreters.assert_equal_to_reports(results, "lua")
    assert len(results) == 9
    assert all("ngx_http_lua_run_thread" in it.functions for it, _ in results)


def test_samples_are_whole(client, scratch, spawn):
    nginx = Nginx(scratch, spawn, client)
    client.attach(perf_event(interpreters.FREQUENCY))
    for number in itertools.count():
        nginx.get(f"/page?user=user{number}")
        client.drain()
        if sum(client.totals().values()) >= SAMPLES:
            break
    client.detach()
    stacks = client.stacks()
    whole = [it for it in stacks if it.end == "complete" and it.functions[-1] == "_start"]
    in_lua = [it for it in whole if lua_frames(it)]
    print(f"{len(whole)} of {len(stacks)} samples whole, {len(in_lua)} with Lua frames")
    print(collections.Counter(it.end for it in stacks))
    assert any(frame.guessed for it in whole for frame in it.frames), "none is in PCRE's code"
    assert len(whole) >= 0.995 * len(stacks)
    assert len(in_lua) > len(whole) / 2
    for stack in in_lua:
        names = [name for name, _, _ in lua_frames(stack)]
        assert all(names) and "_by_lua" in lua_frames(stack)[-1][1], stack
        if "render_row" in names:
            assert names[names.index("render_row") + 1 :][:2] == ["render", "serve"], stack
