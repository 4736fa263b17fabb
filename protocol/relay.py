"""The relay: a store through which everyone exchanges ciphertext. Nobody has to trust it."""

import os
import re
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from wattshed.protocol.errors import RelayAway
from wattshed.protocol.files import write_whole
from wattshed.protocol.nats.access import Login

MAX_MESSAGE_BYTES = 64 * 2**20
POLL_S = (0.005, 0.25)  # the first pause, and the longest
_PART = re.compile(r"[\w@-][\w@.-]{0,199}", re.ASCII)


def is_key(key: str) -> bool:
    return all(_PART.fullmatch(part) for part in key.split("/"))


def require_key(key: str) -> None:
    if not is_key(key):
        raise ValueError(f"{key!r} is not a relay key")


def sender_of(key: str) -> str:
    """Who a letter claims to be from. `Mailbox.read` proves it."""
    return key.rpartition("/")[2].partition("_")[0]


class Relay(Protocol):
    """Keys are paths such as `recipient/box/name`. A prefix is a key without its last part."""

    def put(self, key: str, data: bytes) -> None:
        """Store all of the bytes or none of them."""

    def get(self, key: str) -> bytes | None:
        """The bytes, cut off just past `MAX_MESSAGE_BYTES`, or None."""

    def list(self, prefix: str) -> tuple[str, ...]:
        """The keys directly under a prefix, sorted."""

    def delete(self, key: str) -> None:
        """Remove a key, if it is there."""

    def wait(self, prefix: str, timeout_s: float) -> bool:
        """Whether there is a key under the prefix, as soon as there is or once time is up."""


class FolderRelay:
    """A relay in a folder that all parties can read and write."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def _path(self, key: str) -> Path:
        require_key(key)
        return self.root / key

    def put(self, key: str, data: bytes) -> None:
        if not self.root.is_dir():
            raise RelayAway(f"The relay folder {self.root} is not there. Mount or restore it.")
        path = self._path(key)
        if not path.parent.is_dir():
            self._make_folders(key)
        write_whole(path, data, mode=0o644)

    def _make_folders(self, key: str) -> None:
        """Whoever may write to the relay's folder may write to those inside, whatever the umask."""
        mode = stat.S_IMODE(self.root.stat().st_mode) & ~stat.S_ISVTX
        for parent in reversed(Path(key).parents[:-1]):
            with suppress(FileExistsError):
                (self.root / parent).mkdir()
                (self.root / parent).chmod(mode)

    def get(self, key: str) -> bytes | None:
        try:
            with self._path(key).open("rb") as file:
                return file.read(min(os.fstat(file.fileno()).st_size, MAX_MESSAGE_BYTES + 1))
        except FileNotFoundError:
            return None

    def list(self, prefix: str) -> tuple[str, ...]:
        try:
            with os.scandir(self._path(prefix)) as entries:
                names = [entry.name for entry in entries if entry.is_file(follow_symlinks=False)]
        except FileNotFoundError:
            return ()
        return tuple(f"{prefix}/{name}" for name in sorted(names) if _PART.fullmatch(name))

    def delete(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def wait(self, prefix: str, timeout_s: float) -> bool:
        end, pause_s = time.monotonic() + timeout_s, POLL_S[0]
        while not self.list(prefix):
            if (left_s := end - time.monotonic()) <= 0:
                return False
            time.sleep(min(pause_s, left_s))
            pause_s = min(pause_s * 1.1, POLL_S[1])
        return True


def open_relay(address: str, login: Login | None = None) -> Relay:
    if login is None:
        return FolderRelay(Path(address))
    from wattshed.protocol.nats.relay import NatsRelay

    return NatsRelay(login)
