"""Headless Chromium, driven through its DevTools protocol over a pair of pipes.

    with contextlib.closing(Browser(folder)) as browser:
        browser.open(folder / "page.html")
        browser.click("#reset")
        assert browser.text("#name") == "all" and not browser.problems

Input is real mouse and key events, and each call returns once the page has handled them.
"""

import json
import os
import subprocess

from . import machine, workloads

_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --remote-debugging-pipe""".split()
_KEY_CODES = {"Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39}


class Page:
    """What is the same in every browser."""

    def text(self, selector):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).textContent")

    def bounds(self, selector):
        """The element's x, y, width, height, left, right, top and bottom in the window."""
        found = f"document.querySelector({json.dumps(selector)})"
        return self.evaluate(f"{found}.getBoundingClientRect().toJSON()")

    def click(self, selector):
        box = self.bounds(selector)
        self.click_at(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


class Browser(Page):
    """`problems` gathers the page's exceptions, error messages, dialogs and requests."""

    def __init__(self, folder, width=1200, height=700, scale=1):
        flags = [*_FLAGS, f"--user-data-dir={folder}/profile"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        # Chromium reads descriptor 3 and writes 4.
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh"]
        self._log = folder / "chromium.log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [*shell, workloads.tool("chromium"), *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**os.environ, "HOME": str(folder)},
            )
        self._unread, self._last_id, self._session = b"", 0, {}
        self.problems = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        size = dict(width=width, height=height, deviceScaleFactor=scale, mobile=False)
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def close(self):
        self._process.stdin.close()  # which ends it
        try:
            self._process.wait(machine.TIMEOUT)
        finally:
            self._process.kill()
            self._process.stdout.close()

    def _receive(self):
        while b"\0" not in self._unread:
            data = self._process.stdout.read1()
            assert data, f"Chromium has ended:\n{self._log.read_text()}"
            self._unread += data
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        method, details = message.get("method"), message.get("params")
        assert method != "Page.javascriptDialogOpening", details
        if method == "Runtime.exceptionThrown":
            self.problems.append(details)
        elif method == "Log.entryAdded" and details["entry"]["level"] == "error":
            self.problems.append(details)
        elif method == "Network.requestWillBeSent" and details["type"] != "Document":
            self.problems.append(details["request"]["url"])
        return message

    def call(self, method, **params):
        self._last_id += 1
        request = {"id": self._last_id, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != self._last_id:
            continue
        assert "result" in reply, reply
        return reply["result"]

    def open(self, path):
        self.call("Page.navigate", url=path.as_uri())
        loaded = "document.readyState === 'complete' && location.href"
        machine.wait_until(lambda: self.evaluate(loaded) == path.as_uri(), "the page to load")

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def hover(self, x, y):
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)

    def click_at(self, x, y):
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def choose_file(self, selector, path):
        found = self.call(
            "Runtime.evaluate", expression=f"document.querySelector({json.dumps(selector)})"
        )
        self.call("DOM.setFileInputFiles", files=[str(path)], objectId=found["result"]["objectId"])

    def wheel(self, x, y, down):
        self.call("Input.dispatchMouseEvent", type="mouseWheel", x=x, y=y, deltaX=0, deltaY=down)

    def press(self, *keys):
        for key in keys:
            code = _KEY_CODES.get(key, 0)
            for kind in ("keyDown", "keyUp"):
                self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code)

    def type(self, text):
        self.call("Input.insertText", text=text)
