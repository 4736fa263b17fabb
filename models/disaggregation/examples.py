"""From a home's readings to training examples. NaN marks a gap throughout; a gap is never zero."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wattshed.models.appliances import MAX_HOME_W, facts_of
from wattshed.protocol.sections import DAY_S, DisaggregationModel
from wattshed.protocol.tensors import Array

MIN_OBSERVED_SHARE = 0.25
METER_DRIFT_W = 20.0

Batch = tuple[Array, Array]  # load_w [examples, steps], and its labels [examples, steps, columns]


@dataclass(frozen=True)
class Series:
    """A home on a regular time grid."""

    load_w: Array  # [steps]: all that the home used
    appliance_w: Array  # [steps, appliances]
    date: Array  # [steps]: the calendar day in the site's zone

    def __len__(self) -> int:
        return len(self.load_w)

    def __getitem__(self, steps: slice) -> Self:
        return type(self)(self.load_w[steps], self.appliance_w[steps], self.date[steps])


@dataclass(frozen=True)
class Examples:
    """Windows of a series. None crosses midnight, so each reads exactly one date."""

    load_w: Array  # [examples, steps]
    appliance_w: Array  # [examples, steps, appliances]
    date: Array  # [examples]

    def __len__(self) -> int:
        return len(self.load_w)

    def __getitem__(self, chosen: Array) -> Self:
        return type(self)(self.load_w[chosen], self.appliance_w[chosen], self.date[chosen])

    @cached_property
    def metered(self) -> Array:
        """For each appliance, whether any example has a reading of it."""
        return np.asarray(np.isfinite(self.appliance_w).any(axis=(0, 1)))


def window_steps_of(model: DisaggregationModel, interval_s: int) -> int:
    """At most a day, since an example reads one date."""
    return min(model.window_steps, DAY_S // interval_s)


def plausible_load(load_w: Array) -> Array:
    return np.where(np.abs(load_w) <= MAX_HOME_W, load_w, np.nan).astype(np.float32)


def without_outliers(series: Series, appliances: Sequence[str]) -> Series:
    """Turn impossible readings into gaps. The limits are public, and each step is judged alone."""
    load_w, appliance_w = plausible_load(series.load_w), series.appliance_w
    possible = (appliance_w >= -METER_DRIFT_W) & (appliance_w <= facts_of(appliances).max_w)
    possible &= np.isfinite(load_w)[:, None]
    appliance_w = np.where(possible, np.maximum(appliance_w, 0), np.nan).astype(np.float32)
    return Series(load_w, appliance_w, series.date)


def cut_examples(series: Series, window_steps: int) -> Examples:
    """Cover each day with half-overlapping windows, and keep those with something to learn."""
    _, day_starts, day_lengths = np.unique(series.date, return_index=True, return_counts=True)
    bounds = []
    for start, length in zip(day_starts, day_lengths, strict=True):
        slack = max(length - window_steps, 0)
        offsets = np.linspace(0, slack, 1 + int(np.ceil(2 * slack / window_steps)))
        bounds += [(start + round(offset), start + length) for offset in offsets]
    starts, day_ends = np.array(bounds, dtype=np.int64).reshape(-1, 2).T
    steps = starts[:, None] + np.arange(window_steps)
    within_day = steps < day_ends[:, None]
    steps = np.where(within_day, steps, 0)
    load_w = np.where(within_day, series.load_w[steps], np.nan)
    appliance_w = np.where(within_day[..., None], series.appliance_w[steps], np.nan)
    labelled_steps = np.isfinite(appliance_w).any(axis=2).sum(axis=1)
    useful = labelled_steps >= MIN_OBSERVED_SHARE * within_day.sum(axis=1)
    return Examples(load_w[useful], appliance_w[useful], series.date[starts][useful])
