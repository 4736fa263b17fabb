"""Meter files in, readings out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from wattshed.datasites.readers.answers import NO_ANSWERS, Answers, Context, digest
from wattshed.datasites.readers.choosing import listed
from wattshed.datasites.readers.formats import sources_in
from wattshed.datasites.readers.limits import NoReadings, Unreadable
from wattshed.datasites.readers.meters import Meter, meters_of, readings_of
from wattshed.datasites.readers.redd import LABELS_FILE, read_redd
from wattshed.datasites.readers.unpacking import files_in
from wattshed.datasites.readers.vocabulary import plain
from wattshed.datasites.readings import Readings
from wattshed.datasites.spans import differ, joules_where_both
from wattshed.protocol.errors import InputError
from wattshed.protocol.text import one_line


class Import(NamedTuple):
    """One meter's readings, from one file or from several that each hold a part."""

    files: str
    meter: str  # its name, where the file has several
    readings: Readings
    answers: dict[str, Answers]  # that it was read with, by kind of file
    zone: ZoneInfo | None  # that its times were read in


def is_meter_folder(path: Path) -> bool:
    return (path / LABELS_FILE).is_file()


@contextmanager
def naming(file: object) -> Iterator[None]:
    try:
        yield
    except Unreadable as cause:
        raise InputError(f"{file}: {one_line(str(cause))}.") from None


def _contradict(first: Meter, second: Meter) -> bool:
    return any(
        differ(*joules_where_both(one.spans, other.spans))
        for one in first.mains
        for other in second.mains
        if one.part == other.part
    )


def _gather(found: list[tuple[str, Meter]]) -> list[Meter]:
    """Members of an archive are one meter, unless they name different ones or contradict."""
    meters: list[Meter] = []
    by_name: dict[str, list[tuple[str, Meter]]] = {}
    for member, meter in found:
        by_name.setdefault(meter.name, []).append((member, meter))
    for name, members in by_name.items():
        first_member, first = members[0]
        if any(member != first_member and _contradict(first, one) for member, one in members[1:]):
            names = [(f"{name} {member}".strip(), one) for member, one in members]
        else:
            names = [(name, one) for _, one in members]
        for name, one in names:
            if not meters or meters[-1].name != name:
                meters.append(Meter(name))
            meters[-1].absorb(one)
    whole = [one for one in meters if one.mains]
    if len(whole) == 1:  # export and gas often have meter numbers of their own
        for other in meters:
            if other is not whole[0]:
                whole[0].absorb(other)
    return whole or meters[:1]


def meters_in(path: Path, context: Context) -> list[Meter]:
    if path.is_dir():
        if not is_meter_folder(path):
            raise InputError(
                f"{path} is a folder with no {LABELS_FILE}. Name the meter files in it."
            )
        with naming(path):
            return [read_redd(path)]
    found: list[tuple[str, Meter]] = []
    passed_over: dict[str, NoReadings] = {}
    with naming(path):
        for member, content in files_in(path):
            for sheet, read in sources_in(content, context):
                part = f"{member} {sheet}".strip()
                with naming(f"{path}, {part}" if part else path):
                    try:
                        found += [(part, one) for source in read() for one in meters_of(source)]
                    except NoReadings as cause:
                        passed_over[part] = cause
        if not any(one.labels for _, one in found):
            raise next(iter(passed_over.values()), Unreadable("it holds no table. Export it again"))
    meters = _gather(found)
    for meter in meters:
        meter.notes.leave_out(*passed_over)
    return meters


def _chosen(path: Path, meters: list[Meter], *, must: bool) -> list[Meter]:
    wanted = {one.meter for meter in meters for one in meter.answers.values()} - {None}
    if len(meters) > 1 and (wanted or must):
        names = listed(one.name for one in meters)
        if (
            len(
                meters := [
                    one
                    for one in meters
                    if wanted & {digest(one.name), *map(digest, one.name.split())}
                ]
            )
            != 1
        ):
            raise InputError(f"{path} holds the meters {names}. Name one with --meter.")
    return meters


def _require_names_used(given: Answers, meters: Sequence[Meter]) -> None:
    labels = [label for meter in meters for label in meter.labels]
    for name in (*given.mains, *given.assigned):
        if not any(f" {plain(name)} " in f" {plain(label)} " for label in labels):
            raise InputError(f"No column is named {name!r}. Name one of {listed(labels)}.")


def read_imports(
    paths: Sequence[Path], context: Context, *, one_meter: bool, pooling: bool = False
) -> list[Import]:
    """Where a file holds only a phase, a tariff, the export or a plug, all are read as one.

    That needs them known to be of `one_meter`, or of one home (`pooling`).
    """
    found = [(path, _chosen(path, meters_in(path, context), must=one_meter)) for path in paths]
    meters = [meter for _, its in found for meter in its]
    _require_names_used(context.given, meters)
    pieces = [(str(path), meter, len(its) > 1) for path, its in found for meter in its]
    has_part = len(meters) == len(paths) > 1 and not all(one.is_whole for one in meters)
    if has_part and (one_meter or pooling):
        for later in meters[1:]:
            meters[0].absorb(later)
        pieces = [(" + ".join(map(str, paths)), meters[0], False)]
    imports = []
    for files, meter, among_others in pieces:
        with naming(files):
            imports.append(
                Import(
                    files, meter.name * among_others, readings_of(meter), meter.answers, meter.zone
                )
            )
        meter.flows.clear()
    return imports


def read_meter_file(path: Path, zone: ZoneInfo, answers: Answers = NO_ANSWERS) -> Readings:
    """`zone` is for times that name none."""
    return read_imports([path], Context(zone, answers), one_meter=True)[0].readings
