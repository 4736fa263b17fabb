"""What a network sees when it forecasts from an origin: the hours before it, and the calendar.

Each view is scaled by its own mean and spread, so no scaler is fitted, stored or shared.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from wattshed.models.forecasting.history import DAY, MAX_LEAD, History, windows
from wattshed.protocol.tensors import Array

INDOOR_HOURS = 8 * DAY
MAX_SCALED = 8.0  # a faulty meter's spike must not swamp the rest
MIN_SPREAD_SHARE = 0.02
MIN_SPREAD = 1.0
CHANGED_SHARE = 0.1
MAX_CHANGE_AGE = 60 * DAY


class Views(NamedTuple):
    demand: Tensor  # [views, hours], scaled, NaN in gaps
    indoors: Tensor  # [views, 2, INDOOR_HOURS], scaled, NaN in gaps
    calendar: Tensor  # [views, 3, days]: of each date that the hours and the leads touch
    hour: Tensor  # [views]: wall-clock hours since 1970 at the origin
    future: Tensor  # [views, MAX_LEAD], scaled: for losses alone

    def _of_date(self, fact: int, offsets: Tensor) -> Tensor:
        hours = self.hour[:, None] % DAY + offsets.flatten() + self.demand.shape[1]
        return self.calendar[:, fact].gather(1, hours // DAY).reshape(-1, *offsets.shape)

    def day_type_at(self, offsets: Tensor) -> Tensor:
        """[views, *offsets.shape], for hours counted from the origin. So are the next two."""
        return self._of_date(0, offsets)

    def month_at(self, offsets: Tensor) -> Tensor:
        return self._of_date(1, offsets)

    def day_of_month_at(self, offsets: Tensor) -> Tensor:
        return self._of_date(2, offsets)


class Scale(NamedTuple):
    """Watts are `centre_w + spread_w * scaled`."""

    centre_w: Array  # [views, MAX_LEAD]
    spread_w: Array  # [views, 1]
    floor_w: Array  # [views, 1]: zero unless the building has exported


def _standardised(values: Array) -> tuple[Array, Array, Array]:
    known = np.isfinite(values)
    count = np.maximum(known.sum(axis=-1, keepdims=True), 1).astype(np.float32)
    centre = np.where(known, values, 0).sum(axis=-1, keepdims=True) / count
    centred = values - centre
    spread = np.sqrt(np.square(np.where(known, centred, 0)).sum(axis=-1, keepdims=True) / count)
    spread = np.maximum(spread, np.maximum(MIN_SPREAD_SHARE * np.abs(centre), MIN_SPREAD))
    return (centred / spread).clip(-MAX_SCALED, MAX_SCALED), centre, spread


def views_at(
    history: History,
    origins: Array,
    hours: int,
    weather_w: Array | None = None,
    seen: tuple[Array, Array] | None = None,
) -> tuple[Views, Scale]:
    """`weather_w` is [origins, hours + MAX_LEAD]: the part of demand that weather explains.

    `seen` is, for each view, the positions from and until which it may read. All else is a gap.
    """

    def read(values: Array, before: int, after: int) -> Array:
        found = windows(values, origins - before, before + after)
        if seen is None:
            return found
        positions = origins[:, None] + np.arange(-before, after)
        return np.where(
            (seen[0][:, None] <= positions) & (positions < seen[1][:, None]), found, np.nan
        )

    demand_w = read(history.demand_w, hours, MAX_LEAD)
    floor_w = np.where((demand_w[:, :hours] < 0).any(axis=1, keepdims=True), -np.inf, 0)
    if weather_w is not None:
        demand_w = demand_w - weather_w
    past, centre_w, spread_w = _standardised(demand_w[:, :hours])
    future = ((demand_w[:, hours:] - centre_w) / spread_w).clip(-MAX_SCALED, MAX_SCALED)
    indoors = _standardised(read(history.indoors, INDOOR_HOURS, 0))[0]
    calendar = history.calendar(origins[:, None] + np.arange(-hours, MAX_LEAD + DAY, DAY))
    arrays = (
        past,
        indoors.swapaxes(0, 1),
        calendar.swapaxes(0, 1),
        history.first_hour + origins,
        future,
    )
    centre_w = centre_w + (np.zeros(MAX_LEAD) if weather_w is None else weather_w[:, hours:])
    return Views(*map(torch.from_numpy, arrays)), Scale(centre_w, spread_w, floor_w)


def joined(parts: Sequence[Views]) -> Views:
    return Views(*map(torch.cat, zip(*parts, strict=True)))


def with_clock_changes(views: Views, rng: Generator) -> Views:
    """Move the older hours of some views by one, as if the clocks had changed and the meter not.

    A site has at most one such change each way in a year, too few to keep a network ready for it.
    """
    count, hours = views.demand.shape
    since = hours - (MAX_CHANGE_AGE ** rng.uniform(0.3, 1, (count, 1))).astype(int)
    shifts = rng.choice([-1, 1], (count, 1)) * (rng.random((count, 1)) < CHANGED_SHARE)
    sources = np.arange(hours) + shifts * (np.arange(hours) < since)
    return views._replace(demand=views.demand.gather(1, torch.from_numpy(sources.clip(0))))
