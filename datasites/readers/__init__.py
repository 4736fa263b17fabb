"""Meter files in, readings out."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from wattshed.datasites.readers.answers import NO_ANSWERS, Answers, Context, digest
from wattshed.datasites.readers.choosing import has_name
from wattshed.datasites.readers.combining import readings_of
from wattshed.datasites.readers.gathering import meters_in, naming
from wattshed.datasites.readers.meters import Meter
from wattshed.datasites.readers.rivals import listed
from wattshed.datasites.readings import Readings
from wattshed.protocol.errors import InputError


class Import(NamedTuple):
    """One meter's readings, from one file or from several that each hold a part."""

    paths: Sequence[Path]
    meter: str  # as the file names it, if it does
    among_others: bool
    readings: Readings
    answers: dict[str, Answers]  # that it was read with, by kind of file
    zone: ZoneInfo | None  # that its times were read in

    @property
    def files(self) -> str:
        return " + ".join(map(str, self.paths))


def _chosen(path: Path, meters: list[Meter], *, one_meter: bool) -> list[Meter]:
    wanted = {one.meter for meter in meters for one in meter.answers.values()} - {None}
    names = listed(one.name for one in meters)
    if wanted and meters[0].name and meters[0].mains:
        meters = [one for one in meters if wanted & set(map(digest, [one.name, *one.name.split()]))]
    if not meters:
        raise InputError(f"{path} has not the meter chosen, but {names}. Name one with --meter.")
    if len(meters) > 1 and (one_meter or wanted):
        raise InputError(f"{path} holds the meters {names}. Name one with --meter.")
    return meters


def _require_names_used(given: Answers, meters: Sequence[Meter]) -> None:
    labels = [label for meter in meters for label in meter.labels]
    for name in (*given.mains, *given.assigned):
        if not any(has_name(label, name) for label in labels):
            raise InputError(f"No column is named {name!r}. Name one of {listed(labels)}.")


def _import(paths: Sequence[Path], meter: Meter, *, among_others: bool) -> Import:
    with naming(" + ".join(map(str, paths))):
        readings = readings_of(meter)
    meter.flows.clear()
    return Import(paths, meter.name, among_others, readings, meter.answers, meter.zone)


def read_imports(
    paths: Sequence[Path], context: Context, *, one_meter: bool, one_home: bool = False
) -> list[Import]:
    """Where a file holds only a phase, a tariff, the export or a plug, all are read as one.

    That needs them known to be of `one_meter` or `one_home`.
    """
    found = [(path, _chosen(path, meters_in(path, context), one_meter=one_meter)) for path in paths]
    meters = [meter for _, its in found for meter in its]
    _require_names_used(context.given, meters)
    has_part = len(meters) == len(paths) and not all(one.is_whole for one in meters)
    if has_part and (one_meter or one_home):
        for later in meters[1:]:
            meters[0].absorb(later)
        return [_import(paths, meters[0], among_others=False)]
    return [_import([path], one, among_others=len(its) > 1) for path, its in found for one in its]


def read_meter_file(path: Path, zone: ZoneInfo, answers: Answers = NO_ANSWERS) -> Readings:
    """`zone` is for times that name none."""
    return read_imports([path], Context(zone, answers), one_meter=True)[0].readings
