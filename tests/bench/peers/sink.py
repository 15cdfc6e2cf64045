"""Where OpenTelemetry's profiler sends its profiles: just enough gRPC, on loopback, for one client.

It reads no headers, takes every request for an export, and answers each with an empty message.
"""

import collections
import contextlib
import gzip
import socket
import struct
import threading
import time

PREFACE_SIZE = 24
DATA, HEADERS, SETTINGS, PING, WINDOW_UPDATE = 0, 1, 4, 6, 8
END_STREAM, ACK, END_HEADERS = 1, 1, 4


def _frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def _headers(*pairs):
    """HPACK's literals, which need no table."""
    return b"".join(b"\0%c%b%c%b" % (len(name), name, len(value), value) for name, value in pairs)


def _reply(stream):
    first = _headers((b":status", b"200"), (b"content-type", b"application/grpc"))
    return (
        _frame(HEADERS, END_HEADERS, stream, first)
        + _frame(DATA, 0, stream, bytes(5))
        + _frame(HEADERS, END_HEADERS | END_STREAM, stream, _headers((b"grpc-status", b"0")))
    )


class Sink:
    """`requests` grows by (time.monotonic(), message) for each export."""

    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = "%s:%d" % self._listener.getsockname()
        self.requests = []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with self._listener, self._listener.accept()[0] as client:
            with contextlib.suppress(ConnectionError):
                self._serve(client, client.makefile("rb"))

    def _serve(self, client, incoming):
        bodies = collections.defaultdict(bytes)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.sendall(_frame(SETTINGS, 0, 0))
        incoming.read(PREFACE_SIZE)
        while len(header := incoming.read(9)) == 9:
            kind, flags, stream = struct.unpack(">3xBBI", header)
            payload = incoming.read(int.from_bytes(header[:3], "big"))
            if kind in (SETTINGS, PING) and not flags & ACK:
                client.sendall(_frame(kind, ACK, 0, payload if kind == PING else b""))
            if kind == DATA and payload:
                bodies[stream] += payload
                room = struct.pack(">I", len(payload))
                client.sendall(b"".join(_frame(WINDOW_UPDATE, 0, it, room) for it in (0, stream)))
            if kind == DATA and flags & END_STREAM:
                body = bodies.pop(stream)
                message = gzip.decompress(body[5:]) if body[0] else body[5:]
                self.requests.append((time.monotonic(), message))
                client.sendall(_reply(stream))
