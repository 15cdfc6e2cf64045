"""Headless Firefox with the interface of browser.py, driven through Marionette on loopback."""

import json
import os
import socket
import subprocess

from . import machine, workloads
from .browser import Page

_PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "general.smoothScroll": False,
    "fission.autostart": False,
}
_KEYS = {"Enter": "\ue007", "Escape": "\ue00c", "ArrowLeft": "\ue012", "ArrowUp": "\ue013"}
_KEYS["ArrowRight"] = "\ue014"


class Firefox(Page):
    """`problems` gathers the page's exceptions, once it has loaded."""

    def __init__(self, folder, width=1200, height=780):
        lines = [f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in _PREFERENCES.items()]
        (folder / "user.js").write_text("".join(lines))
        flags = ["--headless", "--marionette", "--no-remote", "--profile", folder]
        with (folder / "firefox.log").open("w") as log:
            self._process = subprocess.Popen(
                [workloads.tool("firefox-esr"), *flags],
                stdout=log,
                stderr=log,
                env={**os.environ, "HOME": str(folder)},
            )
        file = folder / "MarionetteActivePort"
        port = machine.wait_until(lambda: file.exists() and file.read_text(), "Firefox's port")
        with socket.create_connection(("127.0.0.1", int(port))) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._stream = connection.makefile("rwb")
        self.problems = []
        self._receive()
        self.call("NewSession", capabilities={})
        self.call("SetWindowRect", width=width, height=height)

    def close(self):
        self._stream.close()
        self._process.terminate()
        self._process.wait(machine.TIMEOUT)

    def _receive(self):
        size = b""
        while (digit := self._stream.read(1)) != b":":
            assert digit, "Firefox has ended"
            size += digit
        return json.loads(self._stream.read(int(size)))

    def call(self, command, **parameters):
        request = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(request), request))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result

    def open(self, path):
        self.call("Navigate", url=path.as_uri())
        self.evaluate("void (window.thrown = [], onerror = (text) => thrown.push(text))")

    def evaluate(self, expression):
        script = f"return [({expression}), window.thrown?.splice(0) ?? []]"
        value, thrown = self.call("ExecuteScript", script=script, args=[])["value"]
        self.problems += thrown
        return value

    def _act(self, device, *actions):
        self.call("PerformActions", actions=[{"type": device, "id": device, "actions": actions}])

    def hover(self, x, y):
        self._act("pointer", {"type": "pointerMove", "x": int(x), "y": int(y)})

    def click_at(self, x, y):
        self.hover(x, y)
        self._act("pointer", *({"type": it, "button": 0} for it in ("pointerDown", "pointerUp")))

    def wheel(self, x, y, down):
        self._act("wheel", dict(type="scroll", x=int(x), y=int(y), deltaX=0, deltaY=down))

    def press(self, *keys):
        values = [_KEYS.get(key, key) for key in keys]
        self._act("key", *({"type": t, "value": v} for v in values for t in ("keyDown", "keyUp")))

    def type(self, text):
        self.press(*text)
