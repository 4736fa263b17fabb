"""A folder of data with one file or subfolder for each home."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from zoneinfo import ZoneInfo

from wattshed.datasites.readers import read_imports
from wattshed.datasites.readers.answers import NO_ANSWERS, Answers, Context
from wattshed.datasites.readers.gathering import is_meter_folder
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


def read_homes(
    data: Path, zone: ZoneInfo, answers: Answers = NO_ANSWERS
) -> Iterator[tuple[str, list[Readings]]]:
    """The meters of a file that has several are numbered, since their own names are personal."""
    homes = find_homes(data)
    for name, paths in homes.items():
        imports = read_imports(paths, Context(zone, answers), one_meter=False, one_home=True)
        several = len({one.meter for one in imports} - {""}) > 1
        by_meter: dict[str, list[Readings]] = {}
        for one in imports:
            by_meter.setdefault(one.meter * several, []).append(one.readings)
        numbered = (free for n in count(1) if (free := f"{name}_{n}") not in homes)
        yield from zip(numbered if several else [name], by_meter.values(), strict=False)


def homes_in(data: Path, zone: ZoneInfo) -> Iterator[list[Readings]]:
    """Each home's files, the one that counts most first."""
    return (imports[::-1] for _, imports in read_homes(data, zone))


def readings_in(data: Path, zone: ZoneInfo, answers: Answers = NO_ANSWERS) -> Iterator[Readings]:
    return (one for _, imports in read_homes(data, zone, answers) for one in imports)
