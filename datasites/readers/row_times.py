"""The moments of a table's rows: in which zone, and whether they start or end an interval."""

from collections import defaultdict
from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattshed.datasites.readers.answers import Answers
from wattshed.datasites.readers.channels import Timing
from wattshed.datasites.readers.keys import Series
from wattshed.datasites.readers.layouts import Layout
from wattshed.datasites.readers.limits import Unreadable, check_span
from wattshed.datasites.readers.numbers import parse_numbers
from wattshed.datasites.readers.preamble import says_ends
from wattshed.datasites.readers.sheets import Sheet
from wattshed.datasites.readers.stated_zone import clock_of, zone_column
from wattshed.datasites.readers.time_columns import Moment, TimeColumns, is_end, is_start, joined
from wattshed.datasites.readers.timestamps import (
    DayFirst,
    Stamps,
    offset_s,
    parse_stamps,
    spelt_days,
)
from wattshed.datasites.readers.wall_clock import (
    ends_after_s,
    ends_in_order_s,
    in_order_s,
    moments_s,
    wall_s_of,
)
from wattshed.datasites.readings import STEADY_RUN, moment
from wattshed.datasites.zones import NO_PLACE
from wattshed.protocol.sections import DAY_S, HOUR_S
from wattshed.protocol.tensors import Array

MOST_TURNS = 12
LAST_UNIT_S = (1, 60, DAY_S)  # an end may name the last second, minute or day within its interval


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


def _read(written: Moment, day_first: DayFirst) -> Stamps:
    cells: pa.ChunkedArray = written.date
    if written.clock is not None:
        cells = joined(spelt_days(cells), written.clock)
    if cells.null_count:
        raise Unreadable("a row has a start and no end. Mend or remove it")
    stamps = parse_stamps(cells, day_first)
    check_span(stamps.seconds.clip(0) if -DAY_S < stamps.seconds.min() < 0 else stamps.seconds)
    return stamps


def _offsets_s(zones: pa.ChunkedArray | None) -> Array | None:
    """Where a column gives each row's offset from UTC."""
    if zones is None or zones.null_count or len(names := pc.unique(zones).to_pylist()) > 3:
        return None
    if len(names) == 1 and not names[0].startswith(("+", "-")):
        return None
    offsets_s = np.array([offset_s(name.lower()) for name in names])
    return np.asarray(offsets_s[np.asarray(pc.index_in(zones, pa.array(names)))])


def _taking_turns(timings: list[Timing]) -> list[Timing]:
    """Rows of two tariffs or directions may follow each other, and so end each other."""
    found = []
    for one in timings:
        steps_s = np.diff(one.times_s)
        # Or a direction has a row only where something flowed.
        sparse = len(steps_s) < STEADY_RUN or np.mean(steps_s == np.median(steps_s)) < 0.5
        others = [
            other.times_s
            for other in timings
            if other is not one
            and (sparse or np.isin(one.times_s[:2000], other.times_s).mean() < 0.1)
        ]
        among_s = np.unique(np.concatenate([one.times_s, *others]) if others else [])
        among_s = among_s[np.isfinite(among_s)]
        found.append(replace(one, among_s=among_s) if len(among_s) > 1 else one)
    return found


def _step_s(times_s: Array) -> float:
    steps_s = np.diff(np.unique(times_s[:10_000]))
    return float(np.median(steps_s)) if len(steps_s) else 0.0


class RowTimes:
    def __init__(
        self, sheet: Sheet, columns: TimeColumns, layout: Layout, answers: Answers, local: ZoneInfo
    ) -> None:
        self._zone, ahead_s, note = clock_of(sheet, columns.stamp.name, layout, answers, local)
        self._ahead_s: Array | float = ahead_s
        day_first = DayFirst(answers.day_first, layout.day_first)
        self._stamps, self._ends = _read(columns.stamp, day_first), None
        self._length_s: Array | None = None
        if self._stamps.zoned:
            self._ahead_s = 0
        elif (offsets_s := _offsets_s(zone_column(sheet))) is not None:
            self._zone, self._ahead_s = ZoneInfo("UTC"), offsets_s
        elif note:
            sheet.notes.assume(note)
        if columns.stamp.period is not None:
            self._stamps, length_s = _periods(
                self._stamps.seconds, columns.stamp.period, self._zone
            )
            self._length_s = np.full(len(self.seconds), length_s)
        elif columns.end:
            self._ends = self._read_ends(columns.end, day_first)
        if says_ends(sheet.preamble):
            layout = layout._replace(stamps="end")
        self._are_ends, self._guess = self._side(columns.stamp, layout, answers)
        if self._are_ends and columns.stamp.clock is not None:
            self._close_days()

    @property
    def seconds(self) -> Array:
        return self._stamps.seconds

    def give_lengths(self, length_s: Array) -> None:
        if not (length_s > 0).all():
            raise Unreadable("a row has no duration above zero. Mend or remove it")
        if self._ends is None:
            self._length_s = length_s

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
        forwards = self.seconds[:: 1 if np.sign(np.diff(self.seconds)).sum() >= 0 else -1]
        falls_back = np.diff(forwards) == _step_s(forwards) - DAY_S
        forwards[1:][falls_back & (forwards[1:] % DAY_S == 0)] += DAY_S

    def of_each(self, all_series: list[Series]) -> list[Timing]:
        timings = [self._of(series.rows) for series in all_series]
        by_meter = defaultdict(list)
        for n, series in enumerate(all_series):
            if not series.is_sensor and timings[n].ends_s is None:
                by_meter[series.meter].append(n)
        for numbers in (one for one in by_meter.values() if 1 < len(one) <= MOST_TURNS):
            for n, timing in zip(
                numbers, _taking_turns([timings[n] for n in numbers]), strict=True
            ):
                timings[n] = timing
        return timings

    def _of(self, rows: Array | slice) -> Timing:
        ahead_s = self._ahead_s[rows] if isinstance(self._ahead_s, np.ndarray) else self._ahead_s
        times_s = wall_s = self.seconds[rows] - ahead_s
        ends_s = None if self._ends is None else self._ends[rows] - ahead_s
        zone, skipped, are_ends = None if self._stamps.zoned else self._zone, "", self._are_ends
        if zone and zone.key not in NO_PLACE:
            # Where clocks change at midnight, a day starts just as the one before it ends.
            whole_days = not (wall_s[:1000] % DAY_S).any()
            times_s = (ends_in_order_s if are_ends or whole_days else in_order_s)(wall_s, zone)
            if np.isnan(times_s).any():
                skipped = f"{moment(wall_s[np.isnan(times_s)][0]):%F %T}"
            ends_s = None if ends_s is None else ends_after_s(times_s, ends_s, zone)
        if self._length_s is not None:
            times_s = times_s - self._length_s[rows] * are_ends
            ends_s, are_ends = times_s + self._length_s[rows], False
        return Timing(times_s, ends_s, are_ends, self._guess, zone, skipped)
