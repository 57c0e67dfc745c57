"""Bytes straight to a server's socket, for what no driver would send."""

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from lakebench.server import PATIENCE_SECONDS, Server


def message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + struct.pack("!I", len(body) + 4) + body


def query(sql: str) -> bytes:
    return message(b"Q", sql.encode() + b"\0")


def connected(server: Server) -> socket.socket:
    return socket.create_connection(("127.0.0.1", urlsplit(server.url).port), PATIENCE_SECONDS)


@contextmanager
def logged_in(server: Server) -> Iterator[socket.socket]:
    """A driver logs in, and hands over its socket."""
    with server.connect() as db, socket.socket(fileno=os.dup(db.fileno())) as wire:
        wire.settimeout(PATIENCE_SECONDS)
        try:
            yield wire
        finally:
            with suppress(OSError):
                wire.shutdown(socket.SHUT_RDWR)


def until_closed(wire: socket.socket) -> bytes:
    received = bytearray()
    with suppress(ConnectionResetError):
        while piece := wire.recv(1 << 16):
            received += piece
    return bytes(received)
