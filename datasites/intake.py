"""Readings into a site and out again."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from wattshed.datasites.inspection import Inspection, inspect
from wattshed.datasites.readers import Import, read_imports
from wattshed.datasites.readers.answers import NO_ANSWERS, Answers, Context
from wattshed.datasites.readers.table import DURATION
from wattshed.datasites.readings import JOULES_PER_KWH, MAINS, Readings
from wattshed.datasites.requests import all_requests
from wattshed.datasites.site import Site, is_site
from wattshed.datasites.spans import Spans, differ, joules_where_both, overlaid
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


def _check_against_stored(site: Site, new: Import) -> None:
    readings, mains = new.readings, Spans.of(new.readings, MAINS)
    span = mains.start_s[0], mains.end_s[-1]
    earlier = [one for one in site.store.readings([MAINS], span) if len(one.start_s)]
    for one in earlier:
        if readings.only and one.only != readings.only:
            raise InputError(
                f"{new.files} holds {readings.only} alone, and would replace "
                f"{one.only or 'the whole mains'} on its days. Add the files of all parts in one "
                "command or, if this is the whole, name it with --column."
            )
    layers = [Spans.of(one, MAINS) for one in reversed(earlier)]
    if layers and differ(*(joules := joules_where_both(overlaid(layers), mains))):
        was, now = (one / JOULES_PER_KWH for one in joules)
        readings.notes.assume(
            f"it corrects what the site had for the same hours, from {was:,.2f} to {now:,.2f} kWh"
        )


def keep(site: Site, new: Import) -> Inspection:
    with site.readings_lock():
        _check_against_stored(site, new)
        approved = {
            name
            for one in all_requests(site)
            if one.approval
            for name in one.approval.scope.imports
        }
        site.store.sweep()
        site.store.add(new.readings, spare=approved)
        remembered = _remembered(site)
        answers = {
            kind: one for kind, one in (remembered | new.answers).items() if one != NO_ANSWERS
        }
        if answers != remembered:
            Remembered(by_kind=answers).save(site.folder / ANSWERS_FILE)
    return inspect(new.files, new.readings, site.zone, new.meter)


def add_files(
    site: Site, paths: Sequence[Path], given: Answers = NO_ANSWERS, *, afresh: bool = False
) -> Iterator[Inspection]:
    """Nothing is added unless all can be read. `afresh` forgets earlier answers for their kinds."""
    for new in read_imports(paths, context_of(site, given, afresh=afresh), one_meter=True):
        yield keep(site, new)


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
            yield inspect(one.files, one.readings, one.zone or local, one.meter)


def stored_table(site: Site) -> pd.DataFrame:
    """In our own layout, which reads back the same."""
    readings = stored_readings(site)
    times = timestamps(readings.start_s).round("ms")
    return pd.DataFrame({DURATION: readings.duration_s} | readings.columns, times)
