"""A column of text as times, as the file's own clock shows them."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wattshed.datasites.readers import vocabulary as words
from wattshed.datasites.readers.limits import Unreadable
from wattshed.protocol.sections import DAY_S, HOUR_S
from wattshed.protocol.tensors import Array

# These patterns serve both Python and Arrow.
CLOCK = r"\d\d?(?:[:h]\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*[ap]\.?m\.?)?|\s*[ap]\.?m\.?)"
_MONTH = r"[^\d\s\-/.,:;|]{3,10}\.?"
DATE = (
    r"(?:\d{4}[-/.] ?\d\d?[-/.] ?\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?(?:\d{4}|\d\d)"
    rf"|\d\d?(?:st|nd|rd|th|er)?[-/. ]*(?:de )?{_MONTH}[-/., ]*(?:de )?\d\d(?:\d\d)?"
    rf"|{_MONTH}[- ]\d\d?(?:st|nd|rd|th)?,?[- ]\d{{4}}|(?:19|20)\d\d[01]\d[0-3]\d|20\d\d-[01]\d)"
)
SPELT = rf"(?:[^\d\s;|]{{2,10}}\s+)?(?:{CLOCK},?\s+)?{DATE}(?:[\st_,:-]+(?:at |um )?\d[^;|\t]*)?"
# Unix time, digits run together, or a spreadsheet's count of days.
COUNTED = r"1\d{9}(?:[.,]\d+|\d{3}|\d{6}|\d{9})?|20\d{8}(?:\d\d){0,2}|[345]\d{4}(?:[.,]\d+)?"

SAMPLES = 200
SPREADSHEET_1970 = 25_569
AS_ISO = "Write times as in 2025-03-31T18:30:00Z"
ORDERS = {"day": ("%d %m %Y", "%d %m %y"), "month": ("%m %d %Y", "%m %d %y"), "year": ("%y %m %d",)}
CLEAR = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%Y %m")
OFFSETS_H = {"z": 0.0, "utc": 0, "gmt": 0, "wet": 0, "bst": 1, "west": 1, "cet": 1, "mez": 1}
OFFSETS_H |= {"cest": 2, "mesz": 2, "eet": 2, "eest": 3, "aest": 10, "aedt": 11, "nzst": 12}
OFFSETS_H |= {"nzdt": 13, "edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7}
OFFSETS_H |= {"pdt": -7, "pst": -8}
RESPELLINGS = (
    (r"[\x{a0}\x{202f}]", " "),
    (r'^="(.*)"$', r"\1"),
    (r"^(\d{8})[T ]?(\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4"),
    (r"^(\d{8})[T ]?(\d\d)(\d\d)", r"\1 \2:\3"),
    (r"^(20\d{6})(\d\d)$", r"\1 \2:00"),
    (r"( \d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3"),
    (rf"(?i)^({CLOCK}),? +(\d.*)$", r"\2 \1"),
    (r"( \d\d?)[h.](\d\d)$", r"\1:\2"),
    (r"(?i)( \d\d?) ?([ap]\.?m\.?)$", r"\1:00 \2"),
    (r"^([^:]*)$", r"\1 0:00"),
)
_HEAD = r"^(?P<date>.+?)[\sT_,-]+(?P<hour>[01]?\d|2[0-4])$"
_TAIL = (
    r"^(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?\s*"
    r"(?:(?P<half>[ap])\.? ?m\.?|uhr|h)?\s*(?P<zone>.*)$"
)


class DayFirst(NamedTuple):
    """These serve only where each date could be read both ways."""

    told: bool | None = None  # by the owner
    usual: bool | None = None  # for the layout


class Stamps(NamedTuple):
    seconds: Array  # since 1970: in UTC if `zoned`, and else on the wall clock
    zoned: bool = False
    has_24: bool = False  # only the end of an interval is written as 24:00
    offsets_s: tuple[float, float] | None = None  # from UTC, of the earliest time and the latest


def spread_sample(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if len(cells) <= SAMPLES:
        return cells
    middle = len(cells) // 2  # slices, since taking rows would copy the whole column
    parts = cells[: SAMPLES // 2], cells[middle : middle + SAMPLES // 4], cells[-SAMPLES // 4 :]
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], cells.type)


def _all_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    return all(
        pc.all(pc.match_substring_regex(part, f"^(?:{pattern})$")).as_py()
        for part in (spread_sample(cells), cells)
    )


def _unreadable(cell: str) -> Unreadable:
    return Unreadable(f"cannot read the time {cell[:40]!r}. {AS_ISO}")


def _typed(times: pa.ChunkedArray) -> Stamps:
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[times.type.unit]
    seconds = pc.cast(times, pa.int64()).to_numpy() / per_second
    return Stamps(seconds.round(3, out=seconds), times.type.tz is not None)


def _counted(cells: pa.ChunkedArray) -> Stamps | None:
    is_unix = _all_match(cells, r"1\d{9}([.,]\d+|\d{3}|\d{6}|\d{9})?|0")
    if not (is_unix or _all_match(cells, r"\d{5}([.,]\d+)?")):
        return None
    counts = pc.cast(pc.replace_substring(cells, ",", "."), pa.float64()).to_numpy()
    if is_unix:
        return Stamps((counts / 1000 ** (np.log10(counts.max() + 1) // 3 - 3)).round(3), True)
    return Stamps(((counts - SPREADSHEET_1970) * DAY_S).round())


def spelt_days(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A spreadsheet's counts of days as dates. Other cells stay as they are."""
    if not _all_match(cells, r"\d{5}"):
        return cells
    days = pc.subtract(pc.cast(cells, pa.int32()), pa.scalar(SPREADSHEET_1970, pa.int32()))
    return pc.cast(days, pa.date32())


def _in_english(date: str) -> str:
    text = re.sub(r"(?<=\d)(st|nd|rd|th|er)\b", "", words.plain(date))
    text = words.WEEKDAYS.sub("", re.sub(r"(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d)", " ", text))
    if not text.replace(" ", "").isdigit():
        for month, pattern in words.MONTHS.items():
            text = pattern.sub(month, text)
    return " ".join(text.split())


def _next_day_share(days_s: Array) -> float:
    return float(np.mean(np.diff(np.unique(days_s)) == DAY_S)) if np.ptp(days_s) else 0.0


def _days_s(dates: list[str], day_first: DayFirst, *, whole_days: bool) -> Array:
    """`whole_days` says that the rows fill each day, so that the days likely follow on."""
    tidy = pd.Series([_in_english(date) for date in dates])
    attempts = {}
    for order, spellings in ORDERS.items():
        days_s = attempts[order] = np.full(len(tidy), np.nan)
        for spelling in (*spellings, *CLEAR):
            days = pd.to_datetime(tidy[np.isnan(days_s)], format=spelling, errors="coerce")
            days_s[np.isnan(days_s)] = (days - pd.Timestamp(0).as_unit("s")).dt.total_seconds()
    found = {order: days_s for order, days_s in attempts.items() if not np.isnan(days_s).any()}
    if not found:
        raise _unreadable(dates[min(map(np.isnan, attempts.values()), key=np.sum).argmax()])
    following = [order for order, days_s in found.items() if _next_day_share(days_s) > 0.5]
    if following == ["year"] or list(found) == ["year"]:
        return found["year"]
    if "day" not in found or "month" not in found or (found["day"] == found["month"]).all():
        return next(iter(found.values()))
    dotted = True if re.search(r"\d\.\d+\.\d", dates[0]) else None  # never the month first
    by_rows = following == ["day"] if whole_days and len(following) == 1 else None
    for chosen in (day_first.told, dotted, by_rows, day_first.usual):
        if chosen is not None:
            return found["day" if chosen else "month"]
    raise Unreadable(
        f"cannot tell whether {dates[(found['day'] != found['month']).argmax()]!r} has the day "
        "or the month first. Say which, with --day-first or --month-first"
    )


def offset_s(zone: str) -> float:
    if (zone := zone.strip("() ")) in ("", "dst"):
        return np.nan
    if zone in OFFSETS_H:
        return OFFSETS_H[zone] * HOUR_S
    if not (found := re.match(r"(?:utc|gmt)? ?([-+])(\d\d?)(?::?(\d\d))?(?!\d)", zone)):
        raise Unreadable(f"cannot read the time zone {zone[:40]!r}. {AS_ISO}")
    return int(f"{found[1]}1") * (int(found[2]) * HOUR_S + int(found[3] or 0) * 60)


def _fields(cells: pa.ChunkedArray, half: pa.ChunkedArray, pattern: str) -> tuple[pa.Array, Array]:
    """The pattern's groups in each distinct text, and which of those each row has."""
    encoded = pc.dictionary_encode(half).combine_chunks()
    fields, which = pc.extract_regex(encoded.dictionary, pattern), np.asarray(encoded.indices)
    if fields.null_count:
        raise _unreadable(cells[int(np.asarray(fields.is_null())[which].argmax())].as_py())
    return fields, which


def _number(field: pa.Array) -> Array:
    return np.asarray(pc.cast(pc.utf8_lpad(field, 1, "0"), pa.float64()))


def _spelt(cells: pa.ChunkedArray, day_first: DayFirst) -> Stamps:
    """Cut at the first colon, each half takes few values, and each of those is parsed once."""
    respelt = cells
    for pattern, spelling in RESPELLINGS:
        colonless = pattern == RESPELLINGS[-1][0]
        if pc.any(
            pc.invert(pc.match_substring(respelt, ":"))
            if colonless
            else pc.match_substring_regex(spread_sample(respelt), pattern)
        ).as_py():
            respelt = pc.replace_substring_regex(respelt, pattern, spelling)
    halves = pc.split_pattern(respelt, ":", max_splits=1)
    heads, head = _fields(cells, pc.list_element(halves, 0), _HEAD)
    tails, tail = _fields(cells, pc.ascii_lower(pc.list_element(halves, 1)), _TAIL)
    del halves, respelt

    dates, hours = pc.dictionary_encode(heads.field("date")), _number(heads.field("hour"))
    whole_days = len(heads) > 6 * len(dates.dictionary)
    days_s = _days_s(dates.dictionary.to_pylist(), day_first, whole_days=whole_days)
    seconds = (days_s[np.asarray(dates.indices)] + hours * HOUR_S)[head]
    seconds += (_number(tails.field("minute")) * 60 + _number(tails.field("second")))[tail]
    for half, moves, by_h in (("a", hours == 12, -12), ("p", hours < 12, 12)):
        if (in_half := np.asarray(pc.equal(tails.field("half"), half))).any():
            seconds[in_half[tail] & moves[head]] += by_h * HOUR_S
    zones = pc.dictionary_encode(tails.field("zone"))
    offsets_s = np.array([offset_s(zone) for zone in zones.dictionary.to_pylist()])
    if zoned := bool(np.isfinite(offsets_s).any()):
        seconds -= offsets_s[np.asarray(zones.indices)][tail]
        if np.isnan(seconds).any():
            bare = cells[int(np.isnan(seconds).argmax())].as_py()
            raise Unreadable(f"the time {bare[:40]!r} names no zone, and others do. {AS_ISO}")
    return Stamps(seconds, zoned, bool((hours == 24).any()))


def _parsed(cells: pa.ChunkedArray, day_first: DayFirst) -> Stamps:
    for iso in (pa.timestamp("us", "UTC"), pa.timestamp("us")):
        with suppress(pa.ArrowInvalid):
            pc.cast(spread_sample(cells), iso)  # failing on every cell is slow
            return _typed(pc.cast(cells, iso))
    return _counted(cells) or _spelt(cells, day_first)


def parse_stamps(cells: pa.ChunkedArray, day_first: DayFirst) -> Stamps:
    if pa.types.is_timestamp(cells.type):
        return _typed(cells)
    stamps = _parsed(cells, day_first)
    extremes = (
        cells[int(row)].as_py() for row in (stamps.seconds.argmin(), stamps.seconds.argmax())
    )
    first, last = (re.search(r"(?<=:\d\d) ?([-+]\d\d:?\d\d)$", cell) for cell in extremes)
    if first and last:
        return stamps._replace(offsets_s=(offset_s(first[1]), offset_s(last[1])))
    return stamps
