"""Tables of other shapes as ones with a row for each time and nothing between the rows."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattshed.datasites.readers import vocabulary as words
from wattshed.datasites.readers.header import MOST_TIMES_IN_A_ROW, Row, is_header
from wattshed.datasites.readers.limits import NoReadings
from wattshed.datasites.readers.meaning import Role, meaning_of
from wattshed.datasites.readers.sheets import Sheet
from wattshed.datasites.readers.time_columns import (
    CLOCKS,
    TimeColumns,
    dated_rows,
    only_rows,
    sample_texts,
)
from wattshed.datasites.readers.timestamps import SPELT
from wattshed.datasites.readers.vocabulary import plain

NO_ROWS = "there are no readings under its header. Export a period that has some"
WHOLE_DAYS = (24, 25, 48, 50, 96, 100, 288)
NUMBERED = r"(?i)(?P<time>(?:h|he|hr|hour|hora|interval|period|value|p|t)?[ _]?\d\d?)(?P<rest>)"
MOST_ROWS_LOOKED_AT = 20_000


def _headings_like(pattern: str, names: list[str]) -> dict[int, re.Match[str]]:
    return {n: found for n, name in enumerate(names) if (found := re.fullmatch(pattern, name[:80]))}


def _time_headings(sheet: Sheet) -> tuple[dict[int, re.Match[str]], bool]:
    """Those that name a time, and whether they are simply the day's intervals in order."""
    for spelling in (SPELT, CLOCKS):
        found = _headings_like(rf"(?i)(?P<time>{spelling})(?P<rest>| \D.*)", sheet.names)
        if len(found) > MOST_TIMES_IN_A_ROW:
            first = next(iter(found.values()))["time"]
            an_end = re.fullmatch(r"(?i)0?1(:00)?( ?a\.?m\.?)?|0?0:(05|15|30)", first)
            return found, len(found) in WHOLE_DAYS and bool(an_end)
    found = _headings_like(NUMBERED, sheet.names)
    texts = (text for cells in sheet.columns[:5] for text in sample_texts(cells))
    if len(found) in WHOLE_DAYS and not any(re.search(r"[1-9]\d?:\d\d", text) for text in texts):
        return found, True
    return {}, False


def stacked(sheet: Sheet) -> Sheet:
    """Where there is a column for each time."""
    found, in_order = _time_headings(sheet)
    if not found:
        return sheet
    rows, across = len(sheet.columns[0]), len(found)
    times = [str(n) if in_order else one["time"] for n, one in enumerate(found.values(), 1)]
    by_row, by_time = np.arange(rows).repeat(across), np.tile(np.arange(across), rows)
    chunks = [chunk for n in found for chunk in pc.cast(sheet.columns[n], pa.string()).chunks]
    # A figure for the whole row, such as its total, is no reading.
    keys = [
        n
        for n, name in enumerate(sheet.names)
        if n not in found and not (meaning_of(name).unit or words.TOTAL.search(plain(name)))
    ]
    rest = next(iter(found.values()))["rest"].strip()
    return replace(
        sheet,
        names=[*(sheet.names[n] for n in keys), "period" if in_order else "time", rest or "value"],
        columns=[
            *(sheet.columns[n].take(by_row) for n in keys),
            pa.chunked_array([pa.array(times).take(by_time)]),
            pa.chunked_array(chunks, pa.string()).take(by_row + by_time * rows),
        ],
        too_wide=sheet.too_wide and (0, sheet.too_wide[1]),
    )


def _sections(titles: dict[int, Row], rows: int) -> pa.ChunkedArray | None:
    """For each row, the titles such as "Returned energy" and "Phase A" that it stands under."""
    direction = part = ""
    starts, labels = [], [""]
    for number, row in titles.items():
        filled = [cell for cell in row if cell]
        if len(filled) == 1 and not (meaning := meaning_of(filled[0])).strange:
            if meaning.role in (Role.BARE, Role.USE) and (meaning.part or part):
                part = filled[0]
            elif meaning.role not in (Role.BARE, Role.OTHER):
                direction, part = filled[0], ""
            starts.append(number)
            labels.append(f"{direction} {part}".strip())
    which = np.searchsorted(starts, np.arange(rows))
    return pa.chunked_array([pa.array(labels).take(which)]) if len(starts) > 1 else None


def keep_dated(sheet: Sheet, times: TimeColumns) -> TimeColumns:
    """Leaves out empty rows, totals, repeated headers and any further table."""
    dated = np.array(dated_rows(times.stamp))
    if not dated.any():
        raise NoReadings(NO_ROWS)
    undated = np.flatnonzero(~dated)[:MOST_ROWS_LOOKED_AT]
    texts = (pc.cast(cells.filter(~dated)[: len(undated)], pa.string()) for cells in sheet.columns)
    cells = ([(cell or "").strip() for cell in one.to_pylist()] for one in texts)
    others = dict(zip(undated.tolist(), map(list, zip(*cells, strict=True)), strict=True))
    names, first, end = " ".join(map(plain, sheet.names)).split(), dated.argmax(), len(dated)
    for number, row in others.items():
        if number > first and is_header(row) and not {*plain(" ".join(row)).split()} <= {*names}:
            if dated[number:].any():
                sheet.notes.leave_out(f"a further table, headed {', '.join(filter(None, row))}")
            dated[(end := number) :] = False
            break
    if sheet.too_wide and sheet.too_wide[0] < end:
        raise sheet.too_wide[1]
    if dated.all():
        return times
    figures = (
        any(re.match(r"-?\d", cell) for n, cell in enumerate(row) if n not in times.used)
        for number, row in others.items()
        if number < end
    )
    if timeless := sum(figures):
        sheet.notes.repair(f"{timeless:,} rows have no time and are left out")
    above = dict(enumerate(sheet.preamble[-3:], -3))
    if (sections := _sections(above | others, len(dated))) is not None:
        times.used.discard(len(sheet.names))
        sheet.names, sheet.columns = [*sheet.names, "type"], [*sheet.columns, sections]
    sheet.take(kept := pa.array(dated))
    return only_rows(times, kept)
