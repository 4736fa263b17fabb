"""The meters in one file, over all its members and worksheets."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import numpy as np

from wattshed.datasites.readers.answers import Context
from wattshed.datasites.readers.choosing import SOLAR
from wattshed.datasites.readers.formats import sources_in
from wattshed.datasites.readers.limits import NoReadings, Scant, Unreadable
from wattshed.datasites.readers.meaning import Role, meaning_of
from wattshed.datasites.readers.meters import Meter, meters_of
from wattshed.datasites.readers.redd import LABELS_FILE, read_redd
from wattshed.datasites.readers.unpacking import files_in
from wattshed.datasites.readers.vocabulary import OTHER_FUEL, plain
from wattshed.datasites.readings import EXPORT, MAINS
from wattshed.datasites.spans import where_both
from wattshed.protocol.errors import InputError
from wattshed.protocol.text import one_line

COLUMN_BY_ROLE = {Role.EXPORT: EXPORT, Role.GENERATION: EXPORT, Role.SOLAR: SOLAR}
SAME_WITHIN = 0.1  # one meter's files, row by row
Found = list[tuple[str, Meter]]  # each with the member or worksheet that holds it


def is_meter_folder(path: Path) -> bool:
    return (path / LABELS_FILE).is_file()


@contextmanager
def naming(file: object) -> Iterator[None]:
    try:
        yield
    except Unreadable as cause:
        raise InputError(f"{file}: {one_line(str(cause))}.") from None
    except MemoryError:
        raise InputError(f"{file} needs more memory than there is. Split it by date.") from None


def _column_named(member: str) -> str | None:
    """None for gas and water."""
    name = PurePosixPath(member).name
    meaning = meaning_of(name)
    if meaning.appliance:
        return f"{meaning.appliance}_w"
    return None if OTHER_FUEL.search(plain(name)) else COLUMN_BY_ROLE.get(meaning.role, MAINS)


def _heed_names(found: Found) -> None:
    """Beside "Import", a worksheet named "Export" has no mains. Alone, that name says nothing."""
    named = [(_column_named(member), one) for member, one in found if one.mains]
    if any(column == MAINS for column, _ in named):
        for column, meter in named:
            if column != MAINS and len(meter.flows) == 1:
                meter.flows = [meter.flows[0]._replace(column=column)] if column else []


def _contradict(first: Meter, second: Meter) -> bool:
    pairs = (
        where_both(one.spans, other.spans)
        for one in first.mains
        for other in second.mains
        if one.part == other.part
    )
    return any(
        np.abs(one.values - other.values).sum() > SAME_WITHIN * np.abs(one.values).sum()
        for one, other in pairs
    )


def _gathered(found: Found) -> list[Meter]:
    """Members are one meter, unless they name different ones or contradict each other."""
    _heed_names(found)
    by_name: dict[str, Found] = defaultdict(list)
    for member, meter in found:
        by_name[meter.name].append((member, meter))
    meters: dict[str, Meter] = {}
    for name, members in by_name.items():
        with_mains = [(member, one) for member, one in members if one.mains]
        apart = any(
            member != with_mains[0][0] and _contradict(with_mains[0][1], one)
            for member, one in with_mains[1:]
        )
        for member, one in members:
            own_name = f"{name} {member}".strip() if apart else name
            meters.setdefault(own_name, Meter(own_name)).absorb(one)
    first, *others = sorted(meters.values(), key=lambda one: not one.mains)
    if any(one.mains for one in others):
        return [one for one in meters.values() if one.mains]
    for other in others:  # export and gas often have meter numbers of their own
        first.absorb(other)
    return [first]


def meters_in(path: Path, context: Context) -> list[Meter]:
    if path.is_dir() and not is_meter_folder(path):
        raise InputError(f"{path} is a folder with no {LABELS_FILE}. Name the meter files in it.")
    found: Found = []
    passed_over: dict[str, Unreadable] = {}
    with naming(path):
        if path.is_dir():
            return [read_redd(path)]
        for member, content in files_in(path):
            for sheet, read in sources_in(content, context):
                part = f"{member} {sheet}".strip()
                with naming(f"{path}, {part}" if part else path):
                    try:
                        found += [(part, one) for source in read() for one in meters_of(source)]
                    except (NoReadings, Scant) as cause:
                        passed_over[part] = cause
        causes = sorted(passed_over.values(), key=lambda one: not isinstance(one, Scant))
        if (
            causes
            and not any(one.mains for _, one in found)
            and (isinstance(causes[0], Scant) or not found)
        ):
            raise causes[0]
        if not found:
            raise Unreadable("it has no column of readings. Export it again")
    meters = _gathered(found)
    for meter in meters:
        meter.notes.leave_out(*passed_over)
    return meters
