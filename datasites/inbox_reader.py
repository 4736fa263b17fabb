"""The child process that adds a watched folder's new files to a site."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wattshed.datasites.inbox import marked_files
from wattshed.datasites.intake import add_files, context_of
from wattshed.datasites.readers import meters_in
from wattshed.datasites.site import Site
from wattshed.protocol.errors import InputError
from wattshed.protocol.text import one_line

log = logging.getLogger("wattshed.datasites.inbox")


@contextmanager
def _logging_refusal() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as cause:
        log.warning(
            "Not added. %s Give any option to `wattshed site add`, which remembers it.",
            one_line(str(cause)),
        )


def _add(site: Site, *paths: Path) -> None:
    for found in add_files(site, paths):
        log.info("Added %s, up to %s UTC.", one_line(found.file), f"{found.end:%F %R}")


def take_in(site: Site, folder: Path, marks: set[str]) -> None:
    """A file with only a phase, a tariff, the export or a plug is read with the folder's others."""
    files, has_part = marked_files(folder), False
    for path in (path for mark, path in files.items() if mark in marks):
        with _logging_refusal():
            if any(meter.is_whole for meter in meters_in(path, context_of(site))):
                _add(site, path)
            else:
                has_part = True
    if has_part:
        readable = []
        for path in files.values():
            with suppress(InputError, OSError):
                meters_in(path, context_of(site))
                readable.append(path)
        with _logging_refusal():
            _add(site, *readable)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    take_in(Site(Path(sys.argv[1])), Path(sys.argv[2]), set(sys.argv[3:]))
