"""Times on a wall clock as moments, through the nights when clocks change."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from wattshed.protocol.sections import DAY_S
from wattshed.protocol.tensors import Array


def _index(seconds: Array) -> pd.DatetimeIndex:
    return pd.DatetimeIndex((seconds * 1000).round().astype(np.int64).astype("M8[ms]"))


def _seconds(times: pd.DatetimeIndex) -> Array:
    return np.asarray((times.to_numpy() - np.datetime64(0, "ms")) / np.timedelta64(1, "s"))


def moments_s(wall_s: Array, zone: ZoneInfo, *, summer: bool) -> Array:
    """`summer` picks a side of a repeated hour. A time that the clocks skip is NaN."""
    placed = _index(wall_s).tz_localize(zone, ambiguous=summer, nonexistent="NaT")
    return _seconds(placed.tz_convert(None))


def wall_s_of(times_s: Array, zone: ZoneInfo) -> Array:
    return _seconds(_index(times_s).tz_localize("UTC").tz_convert(zone).tz_localize(None))


def _second_showing(wall_s: Array) -> Array:
    """Within one repeated hour. Its two showings may follow each other, or be interleaved."""
    stepped_back = np.maximum.accumulate(np.diff(wall_s, prepend=-np.inf) < 0)
    return np.asarray(stepped_back | pd.Index(wall_s).duplicated())


def in_order_s(wall_s: Array, zone: ZoneInfo) -> Array:
    """For one series, whose order tells the two showings of a repeated hour apart."""
    first_s, second_s = (moments_s(wall_s, zone, summer=side) for side in (True, False))
    first_s, second_s = np.minimum(first_s, second_s), np.maximum(first_s, second_s)
    repeated = np.flatnonzero(first_s < second_s)
    steps_s = np.diff(wall_s)
    if (steps_s < 0).sum() > (steps_s > 0).sum():
        repeated = repeated[::-1]
    nights = wall_s[repeated] // DAY_S
    for night in np.unique(nights):
        rows = repeated[nights == night]
        rows = rows[_second_showing(wall_s[rows])]
        first_s[rows] = second_s[rows]
    return np.asarray(first_s)


def ends_in_order_s(wall_s: Array, zone: ZoneInfo) -> Array:
    """An interval that ends as the clocks change may be stamped by the old clock or the new."""
    by_new_s, by_old_s = in_order_s(wall_s, zone), in_order_s(wall_s - 1, zone) + 1
    if np.array_equal(by_new_s, by_old_s):
        return by_new_s
    by_new_s = np.where(np.isnan(by_new_s), by_old_s, by_new_s)

    def unevenness(times_s: Array) -> tuple[int, int]:
        steps_s = np.diff(np.sort(times_s))
        return int((~(steps_s > 0)).sum()), int((steps_s != np.nanmedian(steps_s)).sum())

    return min(by_new_s, by_old_s, key=unevenness)


def ends_after_s(start_s: Array, end_wall_s: Array, zone: ZoneInfo) -> Array:
    """Each end as the first moment after its start at which a clock, old or new, shows it."""
    found_s = np.stack(
        [moments_s(end_wall_s, zone, summer=side) for side in (True, False)]
        + [moments_s(end_wall_s - 1, zone, summer=True) + 1]
    )
    after_s = np.where(found_s > start_s, found_s, np.inf).min(axis=0)
    return np.where(np.isfinite(after_s), after_s, start_s)
