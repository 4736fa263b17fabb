"""Commands that run by themselves, for a page that may be closed meanwhile."""

import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from wattshed.datasites.children import end_with_parent
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import is_held, write_whole
from wattshed.protocol.logs import FORMAT_VARIABLE

FOLDER = "background"
WATCH_S = 0.2
TRIES = 10
TAIL_BYTES = 4096
ERROR = "Error: "


def _take(lock: BinaryIO) -> None:
    for _ in range(TRIES):  # `is_held` takes it for an instant
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.02)
    raise InputError("That is running already. Wait for it, or stop it.")


@dataclass(frozen=True)
class Job:
    """Its state is on disk, so any later process can follow it or stop it."""

    folder: Path
    name: str

    def _path(self, suffix: str) -> Path:
        return self.folder / FOLDER / f"{self.name}.{suffix}"

    def is_running(self) -> bool:
        return is_held(self._path("lock"))

    def start(self, *arguments: object, lasting: bool = False) -> None:
        """A `wattshed` command. Unless it is `lasting`, it ends with this process."""
        self._path("lock").parent.mkdir(mode=0o700, exist_ok=True)
        with self._path("lock").open("ab") as lock:
            _take(lock)  # the child inherits it, and holds it to its end
            self._path("stop").unlink(missing_ok=True)
            with self._path("log").open("wb") as log:
                job = self.folder, self.name, int(lasting), *arguments
                process = subprocess.Popen(
                    [sys.executable, "-P", "-u", "-m", __name__, *map(str, job)],
                    stdin=subprocess.DEVNULL if lasting else subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,
                    env=os.environ | {FORMAT_VARIABLE: "text"},
                )
        threading.Thread(target=self._note_a_kill, args=[process], daemon=True).start()

    def _note_a_kill(self, process: subprocess.Popen[bytes]) -> None:
        if process.wait() not in (-signal.SIGTERM, *range(256)):
            with suppress(OSError), self._path("log").open("a") as log:
                log.write(f"\n{ERROR}It was killed. Is memory short?\n")

    def stop(self) -> None:
        """By a file, since a process id may by now be another's."""
        write_whole(self._path("stop"), b"")

    def heed_stop(self, *, afresh: bool = False) -> None:
        """Makes this process the one that `stop` ends."""

        def watch() -> None:
            while True:
                with suppress(OSError):
                    self._path("stop").unlink()
                    return os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(WATCH_S)

        if afresh and not self.is_running():
            self._path("stop").unlink(missing_ok=True)
        threading.Thread(target=watch, daemon=True).start()

    def last_line(self) -> str:
        with suppress(FileNotFoundError), self._path("log").open("rb") as log:
            log.seek(max(log.seek(0, os.SEEK_END) - TAIL_BYTES, 0))
            return log.read().decode(errors="replace").strip().rpartition("\n")[2]
        return ""

    def failure(self) -> str | None:
        line = self.last_line()
        return line.removeprefix(ERROR) if line.startswith(ERROR) else None


if __name__ == "__main__":
    from wattshed.app.cli import main

    folder, name, lasting, *sys.argv[1:] = sys.argv[1:]
    if not int(lasting):
        end_with_parent()
    (job := Job(Path(folder), name)).heed_stop()
    try:
        main()
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(f"{ERROR}It stopped unexpectedly. The cause is in {job._path('log')}.")
