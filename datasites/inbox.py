"""The folder in which `site serve` looks for new meter files. It never changes them."""

import hashlib
import logging
from pathlib import Path

from wattshed.datasites.children import Child
from wattshed.datasites.site import Site
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import Record

INBOX_FOLDER = "inbox"
SEEN_FILE = "inbox.json"
WAITING_FILE = "inbox-waiting.json"  # parts whose mains has yet to come
UNFINISHED = (".part", ".partial", ".crdownload", ".download", ".tmp", "~")
READER = "wattshed.datasites.inbox_reader"
STILL_S = 2.0  # a file that has not changed for this long is taken as whole

log = logging.getLogger(__name__)


class Marks(Record):
    marks: set[str] = set()  # noqa: RUF012


def marked_files(folder: Path) -> dict[str, Path]:
    """Oldest first. A mark changes with the file, and does not give away its name."""
    paths = (one for one in folder.iterdir() if not one.name.startswith((".", "~$")))
    found = {
        one: one.stat() for one in paths if one.is_file() and not one.name.endswith(UNFINISHED)
    }
    return {
        hashlib.sha256(ascii((one.name, stat.st_size, stat.st_mtime_ns)).encode()).hexdigest()[
            :16
        ]: one
        for one, stat in sorted(found.items(), key=lambda item: (item[1].st_mtime_ns, item[0]))
    }


def marks_in(path: Path) -> set[str]:
    return Marks.load(path).marks if path.exists() else set()


class Inbox:
    """Files are read by a child process, so that the server stays small and keeps answering."""

    def __init__(self, site: Site, folder: Path | None) -> None:
        self.site, self.folder = site, folder or site.folder / INBOX_FOLDER
        if folder is None:
            self.folder.mkdir(exist_ok=True)
        elif not folder.is_dir() or folder.samefile(site.folder):
            raise InputError(
                f"{folder} is not a folder for meter files. Make one, or leave out --watch."
            )
        self._seen = site.folder / SEEN_FILE
        self._new: dict[str, float] = {}  # when each was first seen
        self._reader: Child | None = None
        self._reading: set[str] = set()

    def tend(self, now_s: float) -> bool:
        """Whether files have just been read."""
        if self._reader and self._reader.exit_status is None:
            return False
        try:
            present = marked_files(self.folder).keys()
        except OSError:  # a share that is away, or a file that was just moved
            return False
        if reader := self._reader:
            self._reader = None
            reader.stop()
            if reader.exit_status:
                log.warning("Reading stopped with status %d. Is memory short?", reader.exit_status)
            Marks(marks=(marks_in(self._seen) | self._reading) & present).save(self._seen)
            return True
        self._new = {mark: self._new.get(mark, now_s) for mark in present - marks_in(self._seen)}
        self._reading = {mark for mark, since_s in self._new.items() if now_s - since_s >= STILL_S}
        if self._reading:
            self._reader = Child(READER, self.site.folder, self.folder, *self._reading)
        return False

    def stop(self) -> None:
        if self._reader:
            self._reader.stop()
