"""Spells of steady power that need share no grid, and how they are laid over each other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wattshed.datasites.readings import JITTER, Readings, resample
from wattshed.protocol.tensors import Array


class Spans(NamedTuple):
    """In time order, with no overlap. NaN is a gap."""

    start_s: Array
    end_s: Array
    values: Array

    @classmethod
    def of(cls, readings: Readings, column: str) -> Spans:
        next_s = np.append(readings.start_s[1:], np.inf)
        # Durations are rounded, so an end may miss the next start by a hair.
        end_s = np.where(readings.end_s > next_s - 0.001, next_s, readings.end_s)
        return cls(readings.start_s, end_s, readings.columns[column])

    @property
    def interval_s(self) -> float:
        return float(np.median(self.end_s - self.start_s))

    @property
    def joules(self) -> float:
        return float(np.nansum(self.values * (self.end_s - self.start_s)))

    def where(self, rows: Array) -> Spans:
        return self if rows.all() else Spans(*(one[rows] for one in self))

    def known(self) -> Spans:
        return self.where(np.isfinite(self.values))

    def has_rows(self, start_s: Array, end_s: Array) -> bool:
        return np.array_equal(self.start_s, start_s) and np.array_equal(self.end_s, end_s)

    def row_at(self, times_s: Array) -> Array:
        """-1 where none holds."""
        rows = np.searchsorted(self.start_s, times_s, "right") - 1
        return np.where(times_s < np.append(self.end_s, -np.inf)[rows], rows, -1)

    def on_rows(self, start_s: Array, end_s: Array) -> Array:
        if self.has_rows(start_s, end_s):
            return self.values
        edges_s = edges_of(start_s, end_s)
        return np.asarray(resample(*self, edges_s)[np.searchsorted(edges_s, start_s)])


def edges_of(*times_s: Array) -> Array:
    merged = np.concatenate(times_s)
    merged.sort(kind="stable")  # which merges sorted runs in linear time
    return merged[np.diff(merged, prepend=-np.inf) > 0]


def _over(upper: Spans, lower: Spans) -> Spans:
    if not len((upper := upper.known()).values):
        return lower
    edges_s = edges_of(upper.start_s, upper.end_s, lower.start_s, lower.end_s)
    above, below = upper.row_at(edges_s[:-1]), lower.row_at(edges_s[:-1])
    shows = (above < 0) & (below >= 0)
    rest = edges_s[:-1][shows], edges_s[1:][shows], lower.values[below[shows]]
    joined = [np.concatenate(pair) for pair in zip(upper, rest, strict=True)]
    order = np.argsort(joined[0], kind="stable")
    return Spans(*(one[order] for one in joined))


def coarseness(interval_s: float) -> int:
    """Equal for intervals that are about the same."""
    return round(float(np.log(max(interval_s, 1e-3)) / np.log(JITTER)))


def overlaid(layers: Sequence[Spans]) -> Spans:
    """Each moment once: from the finest layer that knows it, and among equals the last."""
    layers = [one for one in layers if len(one.values)] or layers[:1]
    if len(layers) == 1:
        return layers[0]
    ranked = sorted(layers, key=lambda one: -coarseness(one.interval_s))[::-1]
    while len(ranked) > 1:  # in pairs, so that a thousand daily files take ten passes
        pairs = [ranked[n : n + 2] for n in range(0, len(ranked), 2)]
        ranked = [_over(*pair) if len(pair) == 2 else pair[0] for pair in pairs]
    return ranked[0]


def shared_rows(all_spans: Sequence[Spans]) -> tuple[Array, Array]:
    """The starts and ends of the one with most rows, cut further only where another is finer."""
    main = max(all_spans, key=lambda one: len(one.values))
    others = [one for one in all_spans if not one.has_rows(main.start_s, main.end_s)]
    if not others:
        return main.start_s, main.end_s
    edges_s, near_s = edges_of(main.start_s, main.end_s), main.interval_s / 2
    for other in others:
        extra_s = edges_of(other.start_s, other.end_s)
        after = np.searchsorted(edges_s, extra_s).clip(1, len(edges_s) - 1)
        apart_s = np.minimum(abs(extra_s - edges_s[after - 1]), abs(extra_s - edges_s[after]))
        # Sensors that report a moment apart would otherwise leave slivers.
        edges_s = edges_of(edges_s, extra_s[apart_s >= min(near_s, other.interval_s / 2)])
    middles_s = (edges_s[:-1] + edges_s[1:]) / 2
    held = np.any([one.row_at(middles_s) >= 0 for one in (main, *others)], axis=0)
    return edges_s[:-1][held], edges_s[1:][held]


def where_both(first: Spans, second: Spans) -> tuple[Spans, Spans]:
    """Each on those rows of the coarser one that both know."""
    if first.start_s[0] >= second.end_s[-1] or second.start_s[0] >= first.end_s[-1]:
        nothing = Spans(*np.zeros((3, 0)))
        return nothing, nothing
    rows = max(first, second, key=lambda one: one.interval_s)[:2]
    values = first.on_rows(*rows), second.on_rows(*rows)
    both = np.isfinite(values[0] + values[1])
    return Spans(*rows, values[0]).where(both), Spans(*rows, values[1]).where(both)
