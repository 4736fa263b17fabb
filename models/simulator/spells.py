"""What every simulated load is made of: a household's habits, and spells of steady power."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from wattshed.models.simulator.chance import log_uniform
from wattshed.protocol.tensors import Array

MINUTES_A_DAY = 1440
Range = tuple[float, float]
Stage = tuple[float, float]  # minutes, watts
Spell = tuple[float, float, float]  # start in minutes, length in minutes, watts

# How uses fall on breakfast, the daytime, the evening meal and the late evening.
ANY_TIME = 0.25, 0.25, 0.25, 0.25
MEALS = 0.25, 0.2, 0.5, 0.05
MORNINGS = 0.6, 0.05, 0.1, 0.25
DAYTIME = 0.25, 0.45, 0.25, 0.05
EVENINGS = 0.15, 0.1, 0.4, 0.35


@dataclass(frozen=True)
class Household:
    rng: Generator
    american: bool
    at_home: Array  # by day
    outdoor_c: Array  # by hour
    busy_hours: Array  # breakfast, the daytime, the evening meal and the late evening

    @property
    def minutes(self) -> int:
        return len(self.at_home) * MINUTES_A_DAY

    def chance(self, american: float, european: float | None = None) -> bool:
        return self.rng.random() < (american if self.american or european is None else european)

    def pick(self, american: Range, european: Range | None = None) -> float:
        return log_uniform(self.rng, *(american if self.american or european is None else european))

    def uses(self, per_day: float, times: tuple[float, ...] = ANY_TIME) -> list[float]:
        """The minutes at which someone switches a thing on."""
        days = np.repeat(np.arange(len(self.at_home)), self.rng.poisson(per_day * self.at_home))
        part = np.searchsorted(np.cumsum(times[:-1]), self.rng.random(len(days)))
        hours = self.rng.normal(self.busy_hours[part], np.array([1.0, 2.5, 1.2, 1.2])[part])
        return sorted(((days * 24 + hours) * 60 % self.minutes).tolist())

    def runs(
        self, starts: Iterable[float], program: Callable[[], Iterable[Stage]]
    ) -> Iterator[Spell]:
        """A machine that steps through a program's stages, one run at a time."""
        minute = -float("inf")
        for start in starts:
            minute, supply = max(minute, start), self.rng.normal(1, 0.015)
            for length, watts in program():
                yield minute, length, watts * supply
                minute += length

    def switched(
        self, watts: float, minutes: Range, per_day: float, times: tuple[float, ...] = ANY_TIME
    ) -> Iterator[Spell]:
        """A load that is simply on or off."""
        return self.runs(self.uses(per_day, times), lambda: [(self.pick(minutes), watts)])

    def about(self, value: float, spread: float = 0.15) -> float:
        return value * self.rng.lognormal(0, spread)

    def cycling(self, minutes: float, on: Stage, off: Stage) -> Iterator[Stage]:
        """A thermostat at work."""
        while minutes > 0:
            for length, watts in (off, on):
                yield (length := self.about(length, 0.2)), watts
                minutes -= length

    def restless(self, minutes: float, watts: float, spread: float, hold: float) -> Iterator[Stage]:
        """Power that changes about every `hold` minutes, as a drum's or a screen's does."""
        count = max(round(minutes / hold), 1)
        lengths = self.rng.dirichlet(np.full(count, 3.0)) * minutes
        return zip(lengths.tolist(), self.rng.lognormal(np.log(watts), spread, count), strict=True)


Load = Callable[[Household], Iterator[Spell]]
