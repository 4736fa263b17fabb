"""A building's hours on its own wall clock, so that a lag of 24 is the same time yesterday."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from wattshed.protocol.tensors import Array

DAY = 24
WEEK = 7 * DAY
MAX_LEAD = 96  # hours; utility readings arrive two days late
MIN_KNOWN_HOURS = 48
SATURDAY, SUNDAY, HOLIDAY = 5, 6, 7  # day types count from Monday
DAY_TYPES = 8


def weekdays(days: Array) -> Array:
    """Of days since 1970, which began on a Thursday."""
    return np.asarray((days + 3) % 7)


@dataclass(frozen=True)
class History:
    """NaN marks a gap. A position may lie outside the arrays, where every reading is a gap."""

    first_hour: int  # wall-clock hours since 1970
    demand_w: Array  # [hours]
    indoors: Array  # [2, hours]: temperature and humidity
    holidays: Array  # days since 1970, future ones included
    outdoor_c: Array | None = None  # [hours], and on past them as far as it is forecast

    def __len__(self) -> int:
        return len(self.demand_w)

    def until(self, end: int) -> Self:
        """What was known before this position. Calendar and weather forecasts stay."""
        end = max(end, 0)
        return replace(self, demand_w=self.demand_w[:end], indoors=self.indoors[:, :end])

    def dates(self, positions: Array) -> Array:
        return np.asarray((self.first_hour + positions) // DAY).astype("M8[D]")

    def calendar(self, positions: Array) -> Array:
        """[3, *positions.shape]: the type of day, and the month and its day, each from 1."""
        days = (self.first_hour + positions) // DAY
        first = days.min()
        span = np.arange(first, days.max() + 1)
        types = np.where(np.isin(span, self.holidays), HOLIDAY, weekdays(span))
        dates = span.astype("M8[D]")
        months = dates.astype("M8[M]")
        facts = types, months.astype(int) % 12 + 1, (dates - months).astype(int) + 1
        return np.array(facts)[:, days - first]

    @cached_property
    def _known_so_far(self) -> Array:
        return np.concat([[0], np.cumsum(np.isfinite(self.demand_w))])

    def known_before(self, positions: Array, hours: int) -> Array:
        """How many of the `hours` before each position have a reading."""
        counts = self._known_so_far
        before = counts.take(positions, mode="clip")
        return np.asarray(before - counts.take(positions - hours, mode="clip"))

    def has_enough_before(self, origins: Array, hours: int) -> Array:
        return self.known_before(origins, hours) >= MIN_KNOWN_HOURS


class DatedHistory(NamedTuple):
    history: History
    starts: Array  # the position at which each of the site's own dates begins, and the last ends


def windows(values: Array, starts: Array, length: int) -> Array:
    """[..., hours] to [..., starts, length], with NaN beyond either end."""
    first, end = int(starts.min()), int(starts.max()) + length
    padded = np.full((*values.shape[:-1], end - first), np.nan, np.float32)
    inside = values[..., max(first, 0) : max(end, 0)]
    padded[..., max(-first, 0) : max(-first, 0) + inside.shape[-1]] = inside
    every = np.lib.stride_tricks.sliding_window_view(padded, length, axis=-1)
    return every[..., starts - first, :]
