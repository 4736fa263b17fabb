"""Files that survive a kill, and say which format they are in."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, ValidationError

from wattshed.protocol.errors import InputError
from wattshed.protocol.text import first_problem

PARTIAL = ".partial-"
OWNER_ONLY = 0o600
MODEL_FILE = "model.safetensors"
RESULTS_FILE = "results.json"


def write_whole(path: Path, data: bytes, mode: int = OWNER_ONLY) -> None:
    """Replace a file in one step: a reader sees the old bytes or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=PARTIAL)
    try:
        with os.fdopen(descriptor, "wb") as partial:
            partial.write(data)
            partial.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def write_output(path: Path, data: bytes) -> None:
    """Write where the user said, which may be a link, a pipe or a device."""
    is_stream = path.absolute().parent in (Path("/dev"), Path("/dev/fd"))  # perhaps `>> log`
    if is_stream or (path.exists() and not path.is_file()):
        with path.open("ab") as stream:
            stream.write(data)
    else:
        write_whole(path.resolve(), data)


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already holds something. Name a new or empty folder.")


@contextmanager
def only_process(lock: Path, otherwise: str) -> Iterator[None]:
    """Hold a lock that ends with the process, or refuse if another process has it."""
    try:
        held = FileLock(lock).acquire(timeout=0.5)  # `is_held` takes it for an instant
    except Timeout:
        raise InputError(otherwise) from None
    with held:
        yield


def is_held(lock: Path) -> bool:
    """It writes nothing, so it also works in a read-only folder."""
    try:
        with lock.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def sweep(folder: Path) -> None:
    """What kills left half written. Nothing may be writing there meanwhile."""
    for path in folder.rglob(f"{PARTIAL}*"):
        path.unlink(missing_ok=True)


class Record(BaseModel):
    """A JSON file."""

    model_config = ConfigDict(extra="forbid")

    format: Literal[1] = 1

    def save(self, path: Path) -> None:
        write_whole(path, self.model_dump_json(indent=1).encode())

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise InputError(
                f"{path} is damaged or from a newer Wattshed ({first_problem(error)}). "
                "Restore it from a backup, or upgrade."
            ) from None
