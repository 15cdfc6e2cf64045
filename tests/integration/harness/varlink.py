"""A bare Varlink client, to speak to the daemon without libstackd."""

import json
import socket

from . import machine


class VarlinkError(Exception):
    """An error reply, with its full `name` and its `parameters`."""

    def __init__(self, name, parameters):
        super().__init__(f"{name}: {parameters}")
        self.name = name
        self.parameters = parameters


class Connection:
    """`fds` collects the descriptors that arrive, which are the caller's to close."""

    def __init__(self, path):
        self.fds = []
        self._buffer = b""
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            self.socket.connect(str(path))
        except OSError:
            self.close()
            raise
        self.socket.settimeout(machine.TIMEOUT)

    def send(self, data, fds=()):
        """Sends bytes as they are, with no terminator."""
        sent = socket.send_fds(self.socket, [data], fds) if fds else 0
        if data[sent:]:
            self.socket.sendall(data[sent:])

    def receive(self):
        """The next message as a dict, or None once the daemon has hung up."""
        while b"\0" not in self._buffer:
            try:
                data, fds, _, _ = socket.recv_fds(self.socket, 1 << 16, 253)
            except ConnectionResetError:
                return None
            if not data:
                return None
            self.fds += fds
            self._buffer += data
        message, self._buffer = self._buffer.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, fds=(), **parameters):
        """Returns the reply's parameters. A method with no dot in it belongs to io.stackd."""
        name = method if "." in method else f"io.stackd.{method}"
        self.send(json.dumps({"method": name, "parameters": parameters}).encode() + b"\0", fds)
        reply = self.receive()
        assert reply is not None, f"the daemon hung up on {name}"
        if "error" in reply:
            raise VarlinkError(reply["error"], reply.get("parameters", {}))
        return reply.get("parameters", {})

    def close(self):
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
