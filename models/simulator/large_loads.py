"""Simulated heating and cooling, hot water, showers and car chargers."""

from collections.abc import Iterator

import numpy as np

from wattshed.models.simulator.chance import drift
from wattshed.models.simulator.spells import (
    EVENINGS,
    MINUTES_A_DAY,
    MORNINGS,
    Household,
    Spell,
    Stage,
)
from wattshed.protocol.tensors import Array


def _need(home: Household) -> Array:
    """By hour, the share of its capacity that heating or cooling is asked for."""
    heats, cools = home.chance(0.6, 0.9), home.chance(0.9, 0.2)
    need = (heats or not cools) * np.maximum(home.rng.uniform(13, 18) - home.outdoor_c, 0) / 22
    need += cools * np.maximum(home.outdoor_c - home.rng.uniform(17, 23), 0) / 10
    hour = np.arange(len(need)) % 24
    if home.chance(0.4):  # turned down at night, and perhaps by day
        resting = (hour < 6) | (hour > 22) | ((abs(hour - 12.5) < 4) & home.chance(0.5))
        need *= np.where(resting, home.rng.uniform(0, 0.5), 1.4)
    return np.asarray(np.minimum(need * np.exp(0.2 * drift(home.rng, len(need), 3)), 1))


def _thermostat(home: Household, need: Array, watts: float, period: float) -> Iterator[Spell]:
    minute, warming = 0.0, home.pick((0.01, 0.15))
    while minute < home.minutes:
        duty, length = need[int(minute // 60)], home.about(period)
        if duty > 0.04:
            length /= max(4 * duty * (1 - duty), 0.35)
            level_w = home.about(watts, 0.03)
            yield minute, length * duty, level_w * (1 - warming)
            yield minute + length * duty * 0.25, length * duty * 0.75, level_w * warming
        minute += length


def _inverter(home: Household, need: Array) -> Iterator[Spell]:
    """A heat pump that follows the need, and cycles below its slowest speed."""
    watts, slowest = home.pick((1000, 4000)), home.pick((0.15, 0.35))
    yield from _thermostat(home, need / slowest * (need < slowest), watts * slowest, 40)
    minutes = np.arange(0, home.minutes, 5)
    level = np.interp(minutes / 60, np.arange(len(need)), need) * (need >= slowest).repeat(12)
    level *= np.exp(home.pick((0.03, 0.2)) * drift(home.rng, len(level), 4))
    level *= home.rng.random(len(level)) > 0.06 * level  # pauses to defrost
    yield from zip(minutes, np.full(len(level), 5), level * watts, strict=True)


def _nightly(home: Household) -> Array:
    """The minute of each night, from the one before the first day, at which a timer closes."""
    return np.arange(-1, len(home.at_home)) * MINUTES_A_DAY + home.rng.integers(44, 53) * 30


def heating(home: Household) -> Iterator[Spell]:
    """Heat pumps, air conditioners and fixed electric heaters."""
    need = _need(home)
    if home.chance(0.2, 0.55):
        yield from _inverter(home, need)
    elif home.chance(0, 0.3):  # storage heaters
        starts, daily = _nightly(home), need.reshape(-1, 24).mean(axis=1)
        for _ in range(home.rng.integers(2, 5)):
            watts, full = home.pick((1200, 3200)), home.pick((300, 600))
            for start, share in zip(starts, daily, strict=False):
                yield start, min(home.about(full * share), 420), watts
    elif home.chance(0.75, 0.6):
        yield from _thermostat(
            home, need, home.pick((1200, 5000), (1200, 3500)), home.pick((15, 60))
        )
    else:
        for _ in range(home.rng.integers(1, 4)):
            yield from _thermostat(home, need, home.pick((500, 1800)), home.pick((6, 40)))


def water_heater(home: Household) -> Iterator[Spell]:
    watts, daily_wh = home.pick((3500, 5500), (1500, 3200)), home.pick((4000, 13_000), (2500, 9000))
    if home.chance(0.12):  # a heat pump
        watts, daily_wh = home.pick((400, 800)), daily_wh / 3
    daily_minutes = 60 * daily_wh / watts
    if home.chance(0.05, 0.55):

        def charging() -> Iterator[Stage]:
            yield min(home.about(daily_minutes, 0.3), 420), watts
            for _ in range(home.rng.integers(3)):
                yield from ((home.pick((30, 90)), 0), (home.pick((4, 12)), watts))

        return home.runs(_nightly(home), charging)
    draws, rest = home.pick((2.5, 7)), home.pick((150, 500))
    drawn = set(home.uses(draws, MORNINGS if home.chance(0.5) else EVENINGS))
    cooled = np.cumsum(home.rng.gamma(9, rest / 9, int(home.minutes / rest) + 1))
    starts = sorted([*drawn, *cooled])
    lengths = (
        home.about(daily_minutes * 0.7 / draws, 0.6)
        if start in drawn
        else home.about(daily_minutes * 0.2 * rest / MINUTES_A_DAY)
        for start in starts
    )
    return home.runs(starts, lambda: [(next(lengths), watts)])


def shower(home: Household) -> Iterator[Spell]:
    watts = home.pick((7000, 10_800)) if home.chance(0.85) else home.pick((11_000, 21_000))
    return home.switched(watts, (3, 15), home.pick((0.7, 3.5)), MORNINGS)


def car(home: Household) -> Iterator[Spell]:
    ratings_w = (
        (1400, 3300, 5800, 7200, 7200, 9600) if home.american else (2300, 3600, 7200, 11_000)
    )
    watts, usual_wh = home.about(float(home.rng.choice(ratings_w)), 0.04), home.pick((6000, 25_000))
    per_day, taper = min(home.pick((4000, 12_000)) / usual_wh, 1), home.pick((1, 30))
    nights = _nightly(home)
    timed = nights[home.rng.random(len(nights)) < per_day]

    def charging() -> Iterator[Stage]:
        yield min(60 * home.about(usual_wh, 0.45) / watts, 720), watts
        for share in (0.8, 0.6, 0.42, 0.28, 0.15):
            yield taper / 5, watts * share

    return home.runs(timed if home.chance(0.45) else home.uses(per_day, EVENINGS), charging)
