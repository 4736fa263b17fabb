"""Which of a table's columns tell the time, and what time each row has."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from wattshed.datasites.readers import vocabulary as words
from wattshed.datasites.readers.limits import NoReadings
from wattshed.datasites.readers.meaning import unit_in
from wattshed.datasites.readers.numbers import may_hold
from wattshed.datasites.readers.sheets import Sheet
from wattshed.datasites.readers.timestamps import CLOCK, COUNTED, DATE, SPELT, spread_sample
from wattshed.datasites.readers.vocabulary import plain

DASH = "\\s*(?:-|\N{EN DASH}|to|bis|tot|à)\\s*"
CLOCKS = rf"{CLOCK}(?:{DASH}{CLOCK})?(?: uhr)?"
RANGE = rf"(?i)^(?P<start>.*{CLOCK}(?:z|[-+]\d\d:\d\d)?){DASH}(?P<end>(?:{DATE}[t, ]+)?{CLOCK}\S*)$"
SHORT_CLOCK = r"(\d\d?) ?- ?\d\d?h?|([012]?\d)\.([0-5]\d)(?:\.00)?|([012]\d)([0-5]\d)"
PADDING = ' \t\xa0"='
MIDNIGHT = r"[T ]0?0:00(:00(\.0+)?)?$"
YEAR_MONTH_DAY = ("year|jahr|annee|jaar|ano", "month|monat|mois|maand|mes", "day|tag|jour|dag|dia")


class Moment(NamedTuple):
    """Cells that give a time together. With no date, it is on the day of the start."""

    name: str
    date: pa.ChunkedArray | None
    clock: pa.ChunkedArray | None = None
    period: pa.ChunkedArray | None = None  # the number of the hour or half hour within its day


@dataclass
class TimeColumns:
    stamp: Moment
    end: Moment | None
    used: set[int]


def sample_texts(cells: pa.ChunkedArray) -> list[str]:
    sample = spread_sample(cells).drop_null()
    sample = sample if len(sample) else cells.drop_null()[:50]
    return [
        text for cell in pc.cast(sample, pa.string()).to_pylist() if (text := cell.strip(PADDING))
    ]


def _mostly(pattern: str, texts: list[str]) -> bool:
    matches = sum(bool(re.fullmatch(pattern, text[:100], re.IGNORECASE)) for text in texts)
    return matches > 0 and 2 * matches >= len(texts)


def _kind(name: str, cells: pa.ChunkedArray) -> str | None:
    texts, named = sample_texts(cells), words.TIME.search(name) and not unit_in(name)
    if any(one.search(name) for one in (words.CONNECTION, words.METER, words.ZONE)):
        return None
    if _mostly(CLOCKS, texts):
        return "clock" if len(set(texts)) > 1 or not words.LENGTH.search(name) else None
    if (
        named
        and len(set(texts)) > 2
        and not words.LENGTH.search(name)
        and _mostly(SHORT_CLOCK, texts)
    ):
        return "short clock"
    digits = _mostly(r"[\d.,]{5,7}|\d+([.,]\d+)?", texts)
    if digits and words.PERIOD_NUMBER.search(name) and _mostly(r"\d\d?\d?(\.0)?", texts):
        return (
            "period"
            if len(set(texts)) > 2 and not (unit_in(name) or words.LENGTH.search(name))
            else None
        )
    if _mostly(f"{SPELT}|{COUNTED}", texts) and (named or not digits or not name):
        return "date"
    return None


def _trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(cells.type):
        return cells
    cells = pc.cast(cells, pa.string())
    return pc.utf8_trim(cells, PADDING) if may_hold(cells, PADDING.encode()) else cells


def joined(*parts: pa.ChunkedArray, by: str = " ") -> pa.ChunkedArray:
    return pc.binary_join_element_wise(*(pc.cast(one, pa.string()) for one in parts), by)


def _day_alone(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """None if it has a time of day. Spreadsheets give a bare date as midnight."""
    if any(
        ":" in re.sub(MIDNIGHT, "", text) or (len(text) > 9 and text.isdigit())
        for text in sample_texts(cells)
    ):
        return None
    cells = pc.cast(cells, pa.string())
    return (
        pc.replace_substring_regex(cells, MIDNIGHT, "")
        if ":" in "".join(sample_texts(cells))
        else cells
    )


def _side(name: str) -> str:
    starts, ends = words.START.search(name), words.END.search(name)
    return "start" if starts else "end" if ends else ""


def is_end(moment: Moment) -> bool:
    return _side(moment.name) == "end"


def is_start(moment: Moment) -> bool:
    return _side(moment.name) == "start"


def _halves(moment: Moment) -> list[Moment]:
    """A cell such as 00:00 - 00:15 gives a start and an end."""
    cells = moment.date if moment.clock is None else moment.clock
    found = [match for text in sample_texts(cells) if (match := re.match(RANGE, text[:100]))]
    # An offset from UTC looks the same, but hardly changes.
    is_offset = (
        all(re.search(r"\d-\d\d:\d\d$", one[0]) for one in found)
        and len({one["end"] for one in found}) < 3
    )
    if is_offset:
        return [moment]
    start, end = (pc.struct_field(pc.extract_regex(cells, RANGE), side) for side in (0, 1))
    start = pc.coalesce(start, cells)
    dated_end = Moment("end", end) if re.search(DATE, found[0]["end"]) else Moment("end", None, end)
    return [
        Moment("start", start) if moment.clock is None else Moment("start", moment.date, start),
        dated_end,
    ]


def _moments(
    names: list[str], columns: dict[int, pa.ChunkedArray], kinds: dict[int, str]
) -> list[Moment]:
    dates = [n for n, kind in kinds.items() if kind == "date"]
    days = (
        {n: day for n in dates if (day := _day_alone(columns[n])) is not None}
        if len(kinds) > len(dates)
        else {}
    )
    moments = [Moment(names[n], columns[n]) for n in dates if n not in days]
    paired = set()
    clocks = [n for n, kind in kinds.items() if kind == "clock"]
    for n in clocks or [n for n, kind in kinds.items() if kind == "period"][:1]:
        if days:
            same_side = [one for one in days if _side(names[one]) == _side(names[n])]
            day = min(
                same_side or days, key=lambda one: abs(one - n + 0.25) if len(same_side) != 1 else 0
            )
            name = names[n] if _side(names[n]) else f"{names[day]} {names[n]}"
            shared = day in paired and _side(name) == "end"
            date = None if shared else pc.fill_null_forward(days[day])  # as under merged cells
            moments.append(
                Moment(name, date, columns[n]) if clocks else Moment(name, date, None, columns[n])
            )
            paired.add(day)
        elif clocks and _side(names[n]) == "end":
            moments.append(Moment(names[n], None, columns[n]))
    return [half for moment in moments for half in _halves(moment)]


def _variety(moment: Moment) -> int:
    parts = [sample_texts(cells) for cells in moment[1:] if cells is not None]
    return len(set(zip(*parts, strict=False)))


def _best(moments: list[Moment]) -> Moment | None:
    """Rather one that names its zone."""

    def is_zoned(moment: Moment) -> bool:
        first = "" if moment.date is None else sample_texts(moment.date)[0]
        in_utc = re.search(r"\b(utc|gmt)\b", moment.name)
        return bool(in_utc or re.search(r"Z$|:\d\d ?[-+]\d\d:?\d\d$|^1\d{9}", first))

    return max(moments, key=is_zoned, default=None)


def _dates_among_clocks(cells: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """A row with a date may stand over that day's times."""
    is_date = pc.match_substring_regex(cells, f"^{DATE}$")
    return pc.if_else(is_date, cells, None), pc.if_else(is_date, None, cells)


def find_time_columns(sheet: Sheet) -> TimeColumns:
    names, all_cells = [plain(name) for name in sheet.names], sheet.columns
    kinds = {n: kind for n, cells in enumerate(all_cells) if (kind := _kind(names[n], cells))}
    columns = {n: _trimmed(all_cells[n]) for n in kinds}
    minute = next((n for n, name in enumerate(names) if words.MINUTE.fullmatch(name)), None)
    for n, kind in list(kinds.items()):
        if kind == "short clock":
            columns[n] = pc.replace_substring_regex(
                columns[n], f"^(?:{SHORT_CLOCK})$", r"\1\2\4:\3\5"
            )
            kinds[n], columns[n] = "clock", pc.replace_substring_regex(columns[n], ":$", ":00")
        elif kind == "period" and minute is not None:
            minutes = pc.utf8_lpad(_trimmed(all_cells[minute]), 2, "0")
            kinds[n], columns[n] = "clock", joined(columns[n], minutes, by=":")
            kinds[minute] = "minute"
    apart = [
        next((n for n, name in enumerate(names) if re.fullmatch(part, name)), -1)
        for part in YEAR_MONTH_DAY
    ]
    if "date" not in kinds.values() and min(apart) >= 0:
        kinds[apart[0]], columns[apart[0]] = (
            "date",
            joined(*(_trimmed(all_cells[n]) for n in apart), by="-"),
        )
    if list(kinds.values()) == ["clock"]:
        (number,), added = kinds, len(names)
        columns[added], columns[number] = _dates_among_clocks(columns[number])
        if columns[added].null_count < len(columns[added]):
            names, kinds[added] = [*names, ""], "date"
    moments = _moments(names, columns, kinds)
    # Some files repeat on every row the period that was asked for, or the day it was read.
    most = max(map(_variety, moments), default=0)
    moments = [one for one in moments if one.date is None or 2 * _variety(one) >= most]
    end = _best([one for one in moments if is_end(one)])
    stamp = _best([one for one in moments if is_start(one) and one.date is not None])
    stamp = stamp or _best([one for one in moments if not _side(one.name)])
    if stamp is None and end is not None and end.date is not None:
        stamp, end = end, None
    if stamp is None:
        raise NoReadings(
            "it has no column of dates that can be read. Write them as in 2025-03-31T18:30:00Z"
        )
    return TimeColumns(stamp, end, {*kinds, *(apart if min(apart) >= 0 else ())})


def dated_rows(stamp: Moment) -> pa.ChunkedArray:
    """Not the empty rows, totals and repeated headers."""
    dated = pc.is_valid(stamp.date)
    for cells in stamp[1:]:
        if cells is not None and pa.types.is_string(cells.type):
            timelike = pc.ascii_is_decimal(pc.utf8_slice_codeunits(cells, 0, 1))
            if not pc.all(timelike).as_py():
                timelike = pc.or_(timelike, pc.match_substring_regex(cells, f"(?i)^{SPELT}$"))
            dated = pc.and_(dated, pc.fill_null(timelike, False))
    return dated


def only_rows(columns: TimeColumns, rows: pa.ChunkedArray) -> TimeColumns:
    def kept(moment: Moment) -> Moment:
        return Moment(
            moment.name, *(None if one is None else one.filter(rows) for one in moment[1:])
        )

    return replace(columns, stamp=kept(columns.stamp), end=columns.end and kept(columns.end))
