"""Any table of times and readings as channels, whether it is long or wide."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattshed.datasites.readers import vocabulary as words
from wattshed.datasites.readers.answers import Context, digest
from wattshed.datasites.readers.channels import Channel, Source
from wattshed.datasites.readers.keys import names_a_key, series_of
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


def read_table(sheet: Sheet, context: Context) -> Source:
    layout = layout_of(sheet.names)
    if not len(sheet.columns[0]) or all(one.null_count == len(one) for one in sheet.columns):
        raise NoReadings(NO_ROWS)
    sheet = sheet if layout is OWN else stacked(sheet)
    kind = digest(" ".join(sorted(map(plain, sheet.names))))
    times = keep_dated(sheet, find_time_columns(sheet))
    answers, names = context.answers_for(kind), sheet.names
    row_times = RowTimes(sheet, times, layout, answers, context.zone)
    rest = {n: cells for n, cells in enumerate(sheet.columns) if n not in times.used}
    sheet.columns.clear()
    del times

    if layout.only:
        rest = {n: cells for n, cells in rest.items() if re.fullmatch(layout.only, plain(names[n]))}
    lengths = [
        (rest.pop(n), unit_s) for n in list(rest) if (unit_s := _length_unit_s(names[n], layout))
    ]
    values = {n: cells for n, cells in rest.items() if _holds_values(names[n], cells, layout)}
    keys = {n: cells for n, cells in rest.items() if n not in values}
    if layout is OWN:
        own = [_own_name(names[n]) for n in values]
        if repeated := [name for name in own if own.count(name) > 1]:
            raise Unreadable(f"two columns are named {repeated[0]}. Rename or remove one")
        sheet.notes.leave_out(*(names[n] for n in keys if names[n]))
    del rest
    electric = [
        cells
        for n, cells in values.items()
        if layout is OWN or meaning_of(names[n]).role != Role.OTHER
    ]
    decimal = answers.decimal or decimal_mark(electric, sheet.decimal)
    del electric
    for cells, unit_s in lengths:
        row_times.give_lengths(parse_numbers(cells, decimal).values * unit_s)
    all_series = series_of(keys, names, row_times.seconds)
    require_within(len(all_series) * len(values), MAX_SERIES * 10, "series")
    timings = row_times.of_each(all_series)
    usual_unit = layout.unit or (None if answers.unit else unit_above(sheet.preamble))
    usual_role, usual_meter = role_above(sheet.preamble), meter_above(sheet.preamble)

    channels = []
    for n in list(values):
        cells = values.pop(n)
        numbers, column = parse_numbers(cells, decimal), _own_column(names[n], layout)
        heading = "" if layout.states else names[n]
        for series, timing in zip(all_series, timings, strict=True):
            label = f"{series.label} {heading}".strip() or f"column {n + 1}"
            meaning, fault = _meaning(series.label, heading, usual_role), None
            if numbers.misfits is not None and (misfits := numbers.misfits[series.rows]).any():
                row = np.arange(len(cells))[series.rows][misfits.argmax()]
                fault = misfit_message(label, cells[int(row)].as_py())
                wordy = not re.match(r"\W*\d", cells[int(row)].as_py())
                if wordy and not column and np.isnan(numbers.values[series.rows]).all():
                    meaning = meaning._replace(role=Role.OTHER)  # a switch, or an absent sensor
            unit = meaning.unit or unit_in(numbers.unit or "") or usual_unit
            channels.append(
                Channel(
                    label,
                    meaning,
                    timing,
                    numbers.values[series.rows],
                    unit,
                    series.meter or usual_meter,
                    column,
                    None,
                    layout.states,
                    fault,
                )
            )
    return Source(
        kind, answers, _told_apart(channels if answers.mains else _as_meters(channels)), sheet.notes
    )
