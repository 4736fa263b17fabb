"""A folder of data with one file or subfolder for each home."""

from collections.abc import Iterator
from pathlib import Path
from zoneinfo import ZoneInfo

from wattshed.datasites.readers import is_meter_folder, read_meter_file
from wattshed.datasites.readings import Readings
from wattshed.protocol.errors import InputError

NOT_READINGS = (".", "_", "readme", "licen")


def _meter_files(folder: Path) -> list[Path]:
    return sorted(
        path for path in folder.iterdir() if not path.name.lower().startswith(NOT_READINGS)
    )


def find_homes(data: Path) -> dict[str, list[Path]]:
    """Each home's meter files, under the name of its file or subfolder up to the first dot."""
    if not data.is_dir():
        raise InputError(f"{data} is not a folder. Name one with a file or subfolder per home.")
    homes: dict[str, list[Path]] = {}
    for path in _meter_files(data):
        files = _meter_files(path) if path.is_dir() and not is_meter_folder(path) else [path]
        homes.setdefault(path.name.partition(".")[0], []).extend(files)
    return homes


def homes_in(data: Path, zone: ZoneInfo) -> Iterator[list[Readings]]:
    """Each home's files, the one that counts most first."""
    for paths in find_homes(data).values():
        yield [read_meter_file(path, zone) for path in reversed(paths)]


def readings_in(data: Path, zone: ZoneInfo) -> Iterator[Readings]:
    for home in homes_in(data, zone):
        yield from home
