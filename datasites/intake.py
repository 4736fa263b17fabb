"""Readings into a site and out again."""

import hashlib
import secrets
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import pandas as pd

from wattshed.datasites.inspection import Inspection, inspect
from wattshed.datasites.readers import Import, read_imports
from wattshed.datasites.readers.answers import NO_ANSWERS, Answers, Context
from wattshed.datasites.readings import Readings
from wattshed.datasites.reconciling import reconciled
from wattshed.datasites.requests import all_requests
from wattshed.datasites.site import Site, is_site
from wattshed.datasites.zones import zone_named
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import Record
from wattshed.protocol.times import timestamps

ANSWERS_FILE = "answers.json"


class Remembered(Record):
    by_kind: dict[str, Answers] = {}  # noqa: RUF012


def _remembered(site: Site) -> dict[str, Answers]:
    path = site.folder / ANSWERS_FILE
    return Remembered.load(path).by_kind if path.exists() else {}


def context_of(site: Site, given: Answers = NO_ANSWERS, *, afresh: bool = False) -> Context:
    return Context(site.zone, given, {} if afresh else _remembered(site))


def source_of(path: Path) -> str:
    """A hash of its content. A folder's or a pipe's is new each time."""
    if not path.is_file():
        return secrets.token_hex(8)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _drop(site: Site, imports: Collection[str]) -> None:
    approvals = (one.approval for one in all_requests(site) if one.approval)
    site.store.drop(imports, approved={name for one in approvals for name in one.scope.imports})


def _read_beside(
    site: Site, new: Import, sources: set[str]
) -> tuple[Readings, Inspection, set[str]]:
    """A file that is read again, perhaps with other options, replaces its earlier imports."""
    stored = site.store.sources()
    earlier = {name for name, its in stored.items() if its and its <= sources}
    readings = reconciled(new, site.store.as_of([one for one in stored if one not in earlier]))
    return readings, inspect(new.files, readings, site.zone, new.meter * new.among_others), earlier


def _keep(site: Site, new: Import, sources: set[str]) -> Inspection:
    readings, found, earlier = _read_beside(site, new, sources)
    superseded = earlier | site.store.repeated_by(readings)
    _drop(site, superseded - {site.store.add(readings, sources)})
    remembered = _remembered(site)
    answers = {kind: one for kind, one in (remembered | new.answers).items() if one != NO_ANSWERS}
    if answers != remembered:
        Remembered(by_kind=answers).save(site.folder / ANSWERS_FILE)
    return found


def preview_files(
    site: Site, paths: Sequence[Path], given: Answers = NO_ANSWERS
) -> list[Inspection]:
    """What `add_files` would read. Nothing is stored."""
    imports = read_imports(paths, context_of(site, given), one_meter=True)
    return [_read_beside(site, new, {*map(source_of, new.paths)})[1] for new in imports]


def add_files(
    site: Site, paths: Sequence[Path], given: Answers = NO_ANSWERS, *, afresh: bool = False
) -> list[Inspection]:
    """Nothing is added unless all can be read. `afresh` forgets earlier answers for their kinds."""
    erasure, sources = site.last_erasure(), {path: source_of(path) for path in paths}
    imports = read_imports(paths, context_of(site, given, afresh=afresh), one_meter=True)
    with site.readings_lock():
        if site.last_erasure() != erasure:
            raise InputError(
                f"{site.folder} was erased meanwhile. Add the files again if you want."
            )
        return [_keep(site, new, {sources[path] for path in new.paths}) for new in imports]


def remove_files(site: Site, paths: Sequence[Path]) -> None:
    """The readings that these very files gave."""
    with site.readings_lock():
        stored, imports = site.store.sources(), set()
        for path in paths:
            source = source_of(path)
            if not (found := {name for name, its in stored.items() if source in its}):
                raise InputError(
                    f"No readings of {site.folder} come from {path} as it is now. Name the file "
                    "that was added last for those days, or use `wattshed site erase`."
                )
            imports |= found
        _drop(site, imports)


def stored_readings(site: Site) -> Readings:
    if (readings := site.store.merged()) is None:
        raise InputError(f"{site.folder} has no readings. Add some with `wattshed site add`.")
    return readings


def inspect_sources(paths: Sequence[Path], given: Answers) -> Iterator[Inspection]:
    """Of meter files and sites."""
    local = zone_named(given.timezone)
    for site in (Site(path) for path in paths if is_site(path)):
        yield inspect(str(site.folder), stored_readings(site), site.zone)
    if files := [path for path in paths if not is_site(path)]:
        for one in read_imports(files, Context(local, given), one_meter=False):
            yield inspect(one.files, one.readings, one.zone or local, one.meter * one.among_others)


def stored_table(site: Site) -> pd.DataFrame:
    """In our own layout, which reads back the same."""
    readings = stored_readings(site)
    times = timestamps(readings.start_s).round("ms")
    return pd.DataFrame({"duration_s": readings.duration_s} | readings.columns, times)
