"""Any table of times and readings as channels, whether it is long or wide."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattshed.datasites.readers import vocabulary as words
from wattshed.datasites.readers.answers import Context, digest
from wattshed.datasites.readers.channels import Channel, Source, Timing
from wattshed.datasites.readers.keys import Series, names_a_key, series_of
from wattshed.datasites.readers.layouts import OWN, Layout, layout_of
from wattshed.datasites.readers.limits import MAX_SERIES, NoReadings, Unreadable, require_within
from wattshed.datasites.readers.meaning import Meaning, Role, meaning_of, unit_in
from wattshed.datasites.readers.numbers import (
    decimal_mark,
    misfit_message,
    number_share,
    parse_numbers,
)
from wattshed.datasites.readers.preamble import meter_above, role_above, unit_above
from wattshed.datasites.readers.row_times import RowTimes
from wattshed.datasites.readers.shapes import NO_ROWS, keep_dated, stacked
from wattshed.datasites.readers.sheets import Sheet
from wattshed.datasites.readers.time_columns import find_time_columns
from wattshed.datasites.readers.timestamps import spread_sample
from wattshed.datasites.readers.vocabulary import plain
from wattshed.datasites.readings import CONDITIONS

NUMBERED_HOME = re.compile(rf"{words.HOME.pattern[:-2]}(?: ?\d+| [a-z])\b")


def _own_name(heading: str) -> str:
    return re.sub(r"\W+", "_", heading.lower()).strip("_")


def _own_column(heading: str, layout: Layout) -> str | None:
    name = _own_name(heading)
    is_meter = layout is OWN and name != "other_w" and re.fullmatch(r"\w{1,40}_w", name)
    return name if is_meter or name in CONDITIONS else None


def _length_unit_s(heading: str, layout: Layout) -> float | None:
    """For a column that gives each row's duration."""
    text = plain(heading)
    if layout.states or not words.LENGTH.search(text):
        return None
    return 60 if words.MINUTE.search(text) else 1 if re.search(r"\bs(ec\w*)?\b", text) else None


def _counts_rows(cells: pa.ChunkedArray) -> bool:
    first = [str(cell).strip().removesuffix(".0") for cell in cells[:20].to_pylist()]
    return any(first == [str(n + start) for n in range(len(first))] for start in (0, 1))


def _holds_values(name: str, cells: pa.ChunkedArray, layout: Layout) -> bool:
    meaning, text = meaning_of(name), plain(name)
    if layout is OWN or _own_column(name, layout):
        return bool(_own_column(name, layout))
    if layout.states:
        return text == "state"
    if names_a_key(text) and 2 * pc.count_distinct(cells).as_py() <= max(len(cells), 2):
        return False
    if (words.REMARK.search(text) or words.ZONE.search(text)) and not meaning.unit:
        return False
    if re.fullmatch(r"|index|n[or]|id|row|unnamed 0|index level 0", text) and _counts_rows(cells):
        return False
    sample = pc.cast(spread_sample(cells), pa.string()).to_pylist()
    if not pa.types.is_string(cells.type) or number_share(sample) >= 0.5:
        return True
    return (
        (bool(meaning.unit) and not words.KIND.search(text))
        or cells.null_count == len(cells)
        or number_share(pc.unique(cells)[:1000].to_pylist()) >= 0.5
    )


def _meaning(key: str, heading: str, above: Role | None) -> Meaning:
    """A heading such as "Consumption" may stand over rows whose own type says otherwise."""
    meaning, own = meaning_of(f"{key} {heading}"), meaning_of(key)
    if own.role in (Role.EXPORT, Role.IMPORT, Role.GENERATION) and meaning.role != Role.OTHER:
        meaning = meaning._replace(role=own.role)
    if above and meaning.role in (Role.BARE, Role.USE):
        meaning = meaning._replace(role=above)
    return meaning._replace(unit=own.unit or meaning.unit)


def _as_meters(channels: list[Channel]) -> list[Channel]:
    """Columns that differ only by a meter's number are many meters."""
    measured = [one for one in channels if one.meaning.role != Role.OTHER and not one.column]
    labels = [plain(one.label) for one in measured]
    if len(set(labels)) < max(len(labels), 2) or len({one.meter for one in measured}) > 1:
        return channels
    if all(found := [NUMBERED_HOME.search(label) for label in labels]):
        if len(set(names := [one[0] for one in found if one])) > 1:
            return [replace(one, meter=name) for one, name in zip(measured, names, strict=True)]
        return channels
    shapes = {re.sub(r"\d+", "", label) for label in labels}
    if len(shapes) > 1 or meaning_of(shapes.pop()).strange:
        return channels
    if any(one.meaning.part or one.meaning.role not in (Role.USE, Role.BARE) for one in measured):
        return channels
    return [replace(one, meter=one.label) for one in measured]


def _told_apart(channels: list[Channel]) -> list[Channel]:
    """So that an owner can name the second of two columns with one heading."""
    seen: Counter[tuple[str, str]] = Counter()
    for n, one in enumerate(channels):
        seen[key := (one.meter, plain(one.label))] += 1
        if seen[key] > 1:
            channels[n] = replace(one, label=f"{one.label} ({seen[key]})")
    return channels


class _Usual(NamedTuple):
    """What holds for a whole table, where a column or a row does not say."""

    layout: Layout
    decimal: str
    unit: str | None
    role: Role | None
    meter: str


def _channels(
    name: str,
    number: int,
    cells: pa.ChunkedArray,
    timings: list[tuple[Series, Timing]],
    usual: _Usual,
) -> Iterator[Channel]:
    """Those of one column."""
    layout, numbers = usual.layout, parse_numbers(cells, usual.decimal)
    heading, column = "" if layout.states else name, _own_column(name, layout)
    for series, timing in timings:
        label = f"{series.label} {heading}".strip() or f"column {number + 1}"
        meaning, values = _meaning(series.label, heading, usual.role), numbers.values[series.rows]
        if layout.generation_is_solar and meaning.role == Role.GENERATION:
            meaning = meaning._replace(role=Role.SOLAR)
        fault = None
        if numbers.misfits is not None and (misfits := numbers.misfits[series.rows]).any():
            row = misfits.argmax() if isinstance(series.rows, slice) else series.rows[misfits][0]
            fault = misfit_message(label, cell := cells[int(row)].as_py())
            if not (column or re.match(r"\W*\d", cell)) and np.isnan(values).all():
                meaning = meaning._replace(role=Role.OTHER)  # a switch, or an absent sensor
        unit = meaning.unit or unit_in(numbers.unit or "") or usual.unit
        meter = series.meter or usual.meter
        yield Channel(
            label, meaning, timing, values, unit, meter, column, None, layout.states, fault
        )


def _check_own(sheet: Sheet, values: Iterable[int], others: Iterable[int]) -> None:
    own = Counter(_own_name(sheet.names[n]) for n in values)
    if repeated := [name for name, count in own.items() if count > 1]:
        raise Unreadable(f"two columns are named {repeated[0]}. Rename or remove one")
    sheet.notes.leave_out(*filter(None, (sheet.names[n] for n in others)))


def read_table(sheet: Sheet, context: Context) -> Source:
    """It empties the sheet as it goes, so that text and numbers are not held together."""
    layout = layout_of(sheet.names)
    if all(one.null_count == len(one) for one in sheet.columns):
        raise NoReadings(NO_ROWS)
    sheet = sheet if layout is OWN else stacked(sheet)
    kind = digest(" ".join(sorted(map(plain, sheet.names))))
    times = keep_dated(sheet, find_time_columns(sheet))
    answers, names = context.answers_for(kind), sheet.names
    row_times = RowTimes(sheet, times, layout, answers, context.zone)
    wanted = (n for n, name in enumerate(names) if re.fullmatch(layout.only, plain(name)))
    keys = {n: sheet.columns[n] for n in wanted if n not in times.used}
    sheet.columns.clear()
    del times

    lengths = [
        (keys.pop(n), unit_s) for n in [*keys] if (unit_s := _length_unit_s(names[n], layout))
    ]
    values = {n: keys.pop(n) for n in [*keys] if _holds_values(names[n], keys[n], layout)}
    if layout is OWN:
        _check_own(sheet, values, keys)
    electric = [n for n in values if layout is OWN or meaning_of(names[n]).role != Role.OTHER]
    usual = _Usual(
        layout,
        answers.decimal or decimal_mark([values[n] for n in electric], sheet.decimal),
        layout.unit or (None if answers.unit else unit_above(sheet.preamble)),
        role_above(sheet.preamble),
        meter_above(sheet.preamble),
    )
    for cells, unit_s in lengths:
        row_times.give_lengths(parse_numbers(cells, usual.decimal).values * unit_s)
    all_series = series_of(keys, names, row_times.seconds)
    require_within(len(all_series) * len(values), MAX_SERIES * 10, "series")
    timings = list(zip(all_series, row_times.of_each(all_series), strict=True))
    channels = [
        one for n in [*values] for one in _channels(names[n], n, values.pop(n), timings, usual)
    ]
    channels = _told_apart(channels if answers.mains else _as_meters(channels))
    return Source(kind, answers, channels, sheet.notes)
