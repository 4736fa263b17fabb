"""The child process that adds a watched folder's new files to a site."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from wattshed.datasites.children import end_with_parent
from wattshed.datasites.inbox import WAITING_FILE, Marks, marked_files, marks_in
from wattshed.datasites.intake import add_files, context_of, source_of
from wattshed.datasites.readers.gathering import meters_in
from wattshed.datasites.site import Site
from wattshed.protocol.errors import InputError
from wattshed.protocol.logs import start_logging
from wattshed.protocol.text import one_line

log = logging.getLogger("wattshed.datasites.inbox")


@contextmanager
def _logging_refusal(path: Path) -> Iterator[None]:
    """The cause may quote a reading, so it is left out."""
    try:
        yield
    except InputError, OSError:
        log.warning(
            "Could not add %s. To see why, add it with `wattshed site add`.", one_line(str(path))
        )


def _add(site: Site, *paths: Path) -> None:
    for found in add_files(site, paths):
        log.info("Added %s, up to %s UTC.", one_line(found.file), f"{found.end:%F %R}")


class Peek(NamedTuple):
    is_whole: bool
    first_s: float
    end_s: float

    def overlaps(self, other: Peek) -> bool:
        return self.first_s < other.end_s and other.first_s < self.end_s


def _peek(site: Site, path: Path) -> Peek:
    meters = meters_in(path, context_of(site))
    spans = [flow.spans for meter in meters for flow in meter.flows]
    first_s = min((one.start_s[0] for one in spans), default=0)
    end_s = max((one.end_s[-1] for one in spans), default=0)
    return Peek(any(meter.is_whole for meter in meters), first_s, end_s)


def take_in(site: Site, folder: Path, new: set[str]) -> None:
    """A file with only a phase, a tariff, the export or a plug is read with those of its days.

    Files whose readings the owner has removed or erased are never among those.
    """
    files, waiting = marked_files(folder), marks_in(site.folder / WAITING_FILE)
    peeks: dict[str, Peek] = {}
    for mark in (one for one in files if one in new | waiting):
        with _logging_refusal(files[mark]):
            peeks[mark] = _peek(site, files[mark])
            if peeks[mark].is_whole:
                _add(site, files[mark])
    waiting = {mark for mark, peek in peeks.items() if not peek.is_whole}
    stored = set().union(*site.store.sources().values())
    for mark, path in files.items() if waiting else ():
        if mark not in peeks and source_of(path) in stored:
            with _logging_refusal(path):
                peeks[mark] = _peek(site, path)
    for mark in sorted(waiting):
        pool = [
            one
            for one in files
            if one == mark or (one in peeks and peeks[one].overlaps(peeks[mark]))
        ]
        if mark in waiting and new & set(pool):
            with _logging_refusal(files[mark]):
                _add(site, *(files[one] for one in pool))
                waiting -= set(pool)
    Marks(marks=waiting).save(site.folder / WAITING_FILE)


if __name__ == "__main__":
    start_logging()
    end_with_parent()
    take_in(Site(Path(sys.argv[1])), Path(sys.argv[2]), set(sys.argv[3:]))
