"""A link to a port on this machine, which can be slow and can be cut."""

import socket
import threading
import time
from contextlib import suppress
from typing import Self

CHUNK_BYTES = 2**16


class Wire:
    def __init__(self, to_port: int, bytes_per_s: float = float("inf")) -> None:
        self._to_port, self._bytes_per_s = to_port, bytes_per_s
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._open: set[socket.socket] = set()
        self._cut_until = 0.0
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                try:
                    if time.monotonic() < self._cut_until:
                        raise ConnectionError
                    far = socket.create_connection(("127.0.0.1", self._to_port))
                except OSError:
                    near.close()
                    continue
                self._open |= {near, far}
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(CHUNK_BYTES):
                time.sleep(len(data) / self._bytes_per_s)
                sink.sendall(data)
        _end(sink)
        self._open.discard(source)
        source.close()

    def cut(self, for_s: float) -> None:
        self._cut_until = time.monotonic() + for_s
        for one in list(self._open):
            _end(one)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cut(float("inf"))
        _end(self._listener)
        self._listener.close()


def _end(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
