"""Readings by the hour, on the wall clock that people live by."""

from collections.abc import Iterable
from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from wattshed.datasites.readings import (
    CONDITIONS,
    LOAD,
    MAINS,
    Readings,
    Span,
    grid_edges_s,
    moment,
    on_grid,
    times_s_of,
)
from wattshed.datasites.store import Store
from wattshed.datasites.zones import NO_PLACE
from wattshed.models.forecasting.history import DAY, MAX_LEAD, History
from wattshed.protocol.sections import HOUR_S
from wattshed.protocol.summer_time import changing_zone
from wattshed.protocol.tensors import Array
from wattshed.protocol.times import timestamps
from wattshed.protocol.weather import temperatures_c

HOLIDAY = CONDITIONS[-1]
AHEAD_S = (MAX_LEAD + DAY) * HOUR_S  # rows this far past the readings can still name holidays
SEASON_S = 91 * DAY * HOUR_S


def _offsets_s(times_s: Array, zone: ZoneInfo) -> Array:
    local = timestamps(times_s).tz_convert(zone).tz_localize(None)
    return np.asarray(local.to_numpy().astype("M8[s]").astype(np.int64) - times_s)


def wall_hours(times_s: Array, zone: ZoneInfo, summer: ZoneInfo | None) -> Array:
    """Hours since 1970 on the zone's clock, plus any summer time of the second zone.

    When clocks go back, two hours share a number.
    """
    wall_s = times_s + _offsets_s(times_s, zone)
    if summer:
        seasons = [_offsets_s(times_s + n * SEASON_S, summer) for n in range(-2, 2)]
        wall_s += _offsets_s(times_s, summer) - np.min(seasons, axis=0)
    return np.asarray(wall_s // HOUR_S, np.int64)


class Hours:
    """A table of hours, and the history that it makes."""

    def __init__(self, table: pd.DataFrame, zone: ZoneInfo, country: str | None = None) -> None:
        self.table, self.zone = table, zone
        self.times_s = times_s_of(table)
        self._summer = None
        if country and zone.key in NO_PLACE:
            self._summer = changing_zone(country, moment(self.times_s[0]).year)
        hours = wall_hours(self.times_s, zone, self._summer)
        # Of a repeated hour the first counts, so that no later reading changes an earlier one.
        distinct, rows = np.unique(hours, return_index=True)
        columns = table.reindex(columns=[MAINS, *CONDITIONS]).to_numpy(np.float32)
        values = np.full((3, hours.max() - hours[0] + 1), np.nan, np.float32)
        values[:, distinct - hours[0]] = columns[rows, :3].T
        flags = pd.Series(columns[:, 3]).groupby(hours // DAY).mean().dropna()
        self.whole = History(int(hours[0]), values[0], values[1:], _holidays(flags, hours, country))
        read = np.flatnonzero(np.isfinite(columns[:, 0]))
        last = read[-1] if len(read) else 0
        self.end_s = float(self.times_s[last] + HOUR_S)
        self.history = self.whole.until(hours[last] - hours[0] + 1)

    def positions(self, times_s: Array) -> Array:
        return wall_hours(times_s, self.zone, self._summer) - self.history.first_hour

    def with_weather(self, times_s: Array, outdoor_c: Array) -> History:
        starts_s = np.arange(self.times_s[0], self.end_s + AHEAD_S, HOUR_S)
        positions = self.positions(starts_s)
        hourly_c = temperatures_c(times_s, outdoor_c, starts_s)
        every = np.arange(positions.max() + 1)  # which includes the hour that clocks skip
        known_c = np.interp(every, positions, hourly_c)
        return replace(self.history, outdoor_c=known_c)


def _holidays(flags: pd.Series[float], hours: Array, country: str | None) -> Array:
    """The readings' own column decides each day that it covers, and the country the rest."""
    flagged = flags.index[flags >= 0.5].to_numpy()
    if country is None:
        return flagged
    from wattshed.protocol.holidays import holidays_in

    first, last = (moment(hour * HOUR_S).year for hour in hours[[0, -1]].tolist())
    public = np.array(holidays_in(country, range(first, last + 2)), "M8[D]").astype(np.int64)
    return np.union1d(flagged, np.setdiff1d(public, flags.index))


def hours_of(imports: Iterable[Readings], span: Span, zone: ZoneInfo, country: str | None) -> Hours:
    """Hours start on the zone's own hour, which in India or Adelaide is UTC's half hour."""
    shift = moment(span[1]).astimezone(zone).utcoffset()
    offset_s = -shift.total_seconds() % HOUR_S if shift else 0
    edges_s = grid_edges_s(span[0], span[1] + AHEAD_S, HOUR_S, offset_s)
    return Hours(on_grid(imports, edges_s, list(CONDITIONS)), zone, country)


def stored_hours(store: Store, within: Span, zone: ZoneInfo, country: str | None) -> Hours | None:
    """Past the end of `within`, only holidays are read."""
    if (span := store.span_s(HOUR_S, within)) is None:
        return None
    parts = store.readings([MAINS, *CONDITIONS], (span[0], span[1] + AHEAD_S))
    return hours_of((part.hidden_from(span[1], but=HOLIDAY) for part in parts), span, zone, country)


def history_of_load(grid: pd.DataFrame, zone: ZoneInfo) -> History:
    """A finer grid's load by the hour, to match it to a cluster."""
    return Hours(grid[LOAD].resample("h").mean().to_frame(MAINS), zone).history
