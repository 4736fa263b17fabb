"""The moments of a table's rows: in which zone, and whether they start or end an interval."""

import re
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pyarrow as pa

from wattshed.datasites.readers.answers import Answers
from wattshed.datasites.readers.channels import Timing
from wattshed.datasites.readers.layouts import Layout
from wattshed.datasites.readers.limits import Unreadable, check_span
from wattshed.datasites.readers.numbers import parse_numbers
from wattshed.datasites.readers.sheets import Sheet
from wattshed.datasites.readers.time_columns import Moment, TimeColumns, is_end, is_start, joined
from wattshed.datasites.readers.timestamps import DayFirst, Stamps, parse_stamps, spelt_days
from wattshed.datasites.readers.vocabulary import ZONE, plain
from wattshed.datasites.readers.wall_clock import (
    ends_after_s,
    ends_in_order_s,
    in_order_s,
    moments_s,
    wall_s_of,
)
from wattshed.datasites.zones import NO_PLACE
from wattshed.protocol.sections import DAY_S, HOUR_S
from wattshed.protocol.tensors import Array

REGION = re.compile(" (africa|america|asia|atlantic|australia|canada|europe|indian|pacific|us) ")
FIXED_OFFSET = re.compile(
    r"(?i)(?<![a-z])(?:utc|gmt|zulu)(?![a-z])(?: ?([-+])0?(\d\d?)(?::?00)?(?![\d:]))?"
)
LAST_UNIT_S = (1, 60, DAY_S)  # an end may name the last second, minute or day within its interval


def _named_zone(text: str) -> ZoneInfo | None:
    if REGION.search(words := f" {plain(text)} "):
        named = [one for one in available_timezones() if "/" in one and f" {plain(one)} " in words]
        if named:
            return ZoneInfo(max(named, key=len))
    if found := FIXED_OFFSET.search(text):
        if not int(found[2] or 0):
            return ZoneInfo("UTC")
        if int(found[2]) <= 12:  # these zones' signs are the other way round
            return ZoneInfo(f"Etc/GMT{'-' if found[1] == '+' else '+'}{found[2]}")
    return None


def _zone(
    sheet: Sheet, columns: TimeColumns, layout: Layout, answers: Answers, local: ZoneInfo
) -> tuple[ZoneInfo, str]:
    """And a note, unless the file names it."""
    headings = [name for name in sheet.names if plain(name) and plain(name) in columns.stamp.name]
    stated = [
        str(cells.drop_null()[:1].to_pylist())
        for name, cells in zip(sheet.names, sheet.columns, strict=True)
        if ZONE.search(plain(name))
    ]
    above = [" ".join(row) for row in sheet.preamble]
    above = [
        line for line in above if ZONE.search(plain(line)) or re.search(r"(?i)\btimes\b", line)
    ]
    for text in (*headings, *stated, *above):
        if zone := _named_zone(text):
            return zone, ""
    if name := answers.timezone:
        return ZoneInfo(name), f"the times name no zone, so they are read as {name}"
    if name := layout.zone or (layout.usual_zone if local.key in NO_PLACE else None):
        return ZoneInfo(
            name
        ), f"the times name no zone, so they are read as {name}, as is usual for {layout.name}"
    return local, f"the times name no zone, so they are read as {local.key}"


def _periods(days_s: Array, cells: pa.ChunkedArray, zone: ZoneInfo) -> tuple[Stamps, float]:
    """Their starts and length. A day of 23 or 25 hours may be numbered through, or by the clock."""
    numbers = parse_numbers(cells, ".").values
    if np.isnan(numbers).any():
        raise Unreadable("a row has no number for its hour. Mend or remove it")
    numbers = numbers - min(numbers.min(), 1)
    per_day = next(
        (count for count in (24, 48, 96, 144, 288) if numbers.max() < count * 25 / 24), 1440
    )
    length_s = DAY_S / per_day
    days, day = np.unique(days_s, return_inverse=True)
    first_s, next_s = (moments_s(days + later_s, zone, summer=True) for later_s in (0, DAY_S))
    last = np.zeros(len(days))
    np.maximum.at(last, day, numbers)
    through = (((last + 1) * length_s == next_s - first_s) & (next_s - first_s != DAY_S))[day]
    wall_s = days_s + numbers * length_s
    wall_s[through] = wall_s_of(first_s[day][through] + numbers[through] * length_s, zone)
    return Stamps(wall_s), length_s


def _read(moment: Moment, day_first: DayFirst) -> Stamps:
    cells: pa.ChunkedArray = moment.date
    if moment.clock is not None:
        cells = joined(spelt_days(cells), moment.clock)
    if cells.null_count:
        raise Unreadable("a row has a start and no end. Mend or remove it")
    stamps = parse_stamps(cells, day_first)
    check_span(stamps.seconds.clip(0) if -DAY_S < stamps.seconds.min() < 0 else stamps.seconds)
    return stamps


def _step_s(times_s: Array) -> float:
    steps_s = np.diff(np.unique(times_s[:10_000]))
    return float(np.median(steps_s)) if len(steps_s) else 0.0


class RowTimes:
    def __init__(
        self, sheet: Sheet, columns: TimeColumns, layout: Layout, answers: Answers, local: ZoneInfo
    ) -> None:
        self._zone, note = _zone(sheet, columns, layout, answers, local)
        day_first = DayFirst(answers.day_first, layout.day_first)
        self._stamps, self._ends = _read(columns.stamp, day_first), None
        self._length_s: Array | None = None
        if note and not self._stamps.zoned:
            sheet.notes.assume(note)
        if columns.stamp.period is not None:
            self._stamps, length_s = _periods(
                self._stamps.seconds, columns.stamp.period, self._zone
            )
            self._length_s = np.full(len(self.seconds), length_s)
        elif columns.end:
            self._ends = self._read_ends(columns.end, day_first)
        self._are_ends, self._guess = self._side(columns.stamp, layout, answers)
        if self._are_ends and columns.stamp.clock is not None:
            self._close_days()

    @property
    def seconds(self) -> Array:
        return self._stamps.seconds

    def give_lengths(self, length_s: Array) -> None:
        self._length_s, self._are_ends = length_s, False

    def _read_ends(self, end: Moment, day_first: DayFirst) -> Array:
        if end.date is not None:
            stamps = _read(end, day_first)
            if stamps.zoned != self._stamps.zoned:
                raise Unreadable("only one of its starts and ends names a zone. Write both alike")
            ends_s = stamps.seconds
        else:
            day = pa.chunked_array([pa.repeat("1970-01-01", len(self.seconds))])
            ends_s = (
                _read(Moment("", day, end.clock), day_first).seconds + self.seconds // DAY_S * DAY_S
            )
        # The wall clock steps back by an hour at most, so an earlier end is on the next day.
        if end.date is None or end.clock is not None:
            ends_s += DAY_S * (ends_s < self.seconds - HOUR_S)
        starts_s = np.unique(self.seconds[:10_000])
        following = np.searchsorted(starts_s, self.seconds[:10_000], "right")
        inner = following < len(starts_s)
        short_s = (
            np.median(starts_s[following[inner]] - ends_s[:10_000][inner]) if inner.any() else 0
        )
        return np.asarray(ends_s + short_s * (short_s in LAST_UNIT_S))

    def _side(self, stamp: Moment, layout: Layout, answers: Answers) -> tuple[bool, str]:
        if self._ends is not None or self._length_s is not None:
            return False, ""
        if answers.stamps or is_end(stamp) or is_start(stamp):
            return (answers.stamps == "end" if answers.stamps else is_end(stamp)), ""
        step_s = _step_s(self.seconds)
        if step_s >= DAY_S - HOUR_S:
            return False, "each date is taken as the start of its interval"
        if layout.stamps or self._stamps.has_24:
            return self._stamps.has_24 or layout.stamps == "end", ""
        extremes_s = np.array([self.seconds.min(), self.seconds.max()])
        clocks = [extremes_s, wall_s_of(extremes_s, self._zone)][: 1 + self._stamps.zoned]
        if self._stamps.offsets_s:
            clocks = [extremes_s + self._stamps.offsets_s]
        if any((one % DAY_S == (step_s, 0)).all() for one in clocks):
            return True, "each time is taken as the end of its interval, as the last is midnight"
        return False, "each time is taken as the start of its interval"

    def _close_days(self) -> None:
        """Where 00:00 follows 23:45 under one date, it is the end of that day."""
        forwards = self.seconds if np.median(np.diff(self.seconds)) >= 0 else self.seconds[::-1]
        falls_back = np.diff(forwards) == _step_s(forwards) - DAY_S
        forwards[1:][falls_back & (forwards[1:] % DAY_S == 0)] += DAY_S

    def of(self, rows: Array | slice) -> Timing:
        """For the rows of one series."""
        times_s = wall_s = self.seconds[rows]
        ends_s = None if self._ends is None else self._ends[rows]
        zone, skipped = None if self._stamps.zoned else self._zone, ""
        if zone and zone.key not in NO_PLACE:
            times_s = (ends_in_order_s if self._are_ends else in_order_s)(wall_s, zone)
            if np.isnan(times_s).any():
                skipped = str(np.datetime64(int(wall_s[np.isnan(times_s)][0]), "s")).replace(
                    "T", " "
                )
            ends_s = None if ends_s is None else ends_after_s(times_s, ends_s, zone)
        if self._length_s is not None:
            ends_s = times_s + self._length_s[rows]
        return Timing(times_s, ends_s, self._are_ends, self._guess, zone, skipped)
