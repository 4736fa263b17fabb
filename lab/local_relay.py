"""A real NATS relay on this machine's loopback, for tests and benchmarks."""

import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from wattshed.protocol.errors import InputError
from wattshed.protocol.nats.server import check, init_relay

START_S = 120.0


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class LocalRelay:
    def __init__(self, folder: Path, quota_bytes: int = 2**28, log: Path | None = None) -> None:
        self._log = log or folder.with_suffix(".log")
        self.folder, self.port = folder, free_port()
        self.key_file = init_relay(folder, "127.0.0.1", self.port, quota_bytes)
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        command = [
            str(Path(sys.executable).with_name("wattshed")),
            "relay",
            "serve",
            str(self.folder),
        ]
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(command, stderr=log)
        end = time.monotonic() + START_S
        while self.process.poll() is None and time.monotonic() < end:
            with suppress(InputError):
                return check(self.folder)
            time.sleep(0.02)
        raise InputError(f"The relay did not start. The cause is in {log.name}.")

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
