"""The building simulator: hourly demand of homes, blocks of flats and businesses."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from wattshed.models.forecasting.history import DAY, HOLIDAY, SATURDAY, SUNDAY, WEEK
from wattshed.models.simulator.chance import drift, lagging, log_uniform, smeared, stretches
from wattshed.protocol.tensors import Array

CLOCK = np.arange(DAY) + 0.5
Building = Callable[[Generator, Array, Array], Array]  # from day types and outdoor temperature


def _bump(hour: float, width: float) -> Array:
    return np.asarray(np.exp(-0.5 * (((CLOCK - hour + 12) % DAY - 12) / width) ** 2))


def _routines(rng: Generator) -> Array:
    """[day types, DAY]: how active people are."""
    morning, evening = rng.normal(7.3, 1), rng.normal(19.3, 1.3)
    sizes = rng.uniform([0.1, 0, 0.6, 0], [1, 0.8, 1.5, 0.5])

    def day(late: float, at_home: float) -> Array:
        bumps = _bump(morning + late, 1.2), _bump(12.5, 1), _bump(evening, 2), _bump(14, 4)
        return np.asarray((sizes + np.array([0, 1, 0, 1]) * at_home) @ np.array(bumps) + 0.05)

    free = day(rng.uniform(0, 2.5), rng.uniform(0, 0.6))
    week = np.array([day(0, 0)] * SATURDAY + [free] * 2)
    week *= rng.lognormal(0, rng.uniform(0, 0.35), DAY)
    week *= rng.lognormal(0, rng.uniform(0, 0.6) * rng.random(), week.shape)
    return np.vstack([week, week[SUNDAY]])


def _habits(rng: Generator, day_types: Array) -> Array:
    """By hour, a factor for things done at the same time each day or week, until habits change."""
    weeks = -(-len(day_types) // 7)
    factor = np.ones(weeks * WEEK)
    for hours, size in ((DAY, rng.uniform(0, 0.4)), (WEEK, rng.uniform(0, 0.8) * rng.random())):
        repeats = weeks * WEEK // hours
        memory = log_uniform(rng, 2, 20) * WEEK / hours
        habit = drift(rng, hours * repeats, memory).reshape(hours, repeats).T
        if rng.random() < 0.4:  # all at once, not little by little
            habit = habit[
                np.maximum.accumulate(np.arange(repeats) * (rng.random(repeats) < 1 / memory))
            ]
        factor *= np.exp(size * smeared(habit.ravel(), [0.9, 0.4]))
    return factor[: len(day_types) * DAY]


def _heating(rng: Generator, outdoor_c: Array) -> Array:
    """Heating or cooling, about 1 on a hard day, in the hours that a tariff or timer allows."""
    felt_c = lagging(outdoor_c, 0.9, outdoor_c[0])
    need = np.maximum(16 - felt_c, 0) / 15 + np.maximum(outdoor_c - 22, 0) / 8 * rng.integers(2)
    allowed = np.where(rng.random(DAY) < rng.uniform(0, 0.2), 0.1, 1.0)
    if rng.random() < 0.4:
        allowed *= 0.1 + 3 * _bump(rng.normal(1.5, 2), rng.uniform(1, 3))
    steadiness = log_uniform(rng, 2, 60)
    cycling = rng.gamma(steadiness, 1 / steadiness, len(need))
    return np.asarray(need * np.resize(allowed, len(need)) * cycling)


def _timed_load(rng: Generator, chance: Array) -> Array:
    """A tank or a car that charges from about the same hour, for as long as it needs."""
    start = rng.integers(DAY) + rng.normal(0, rng.choice([0, 0.3, 2]), len(chance))
    length = rng.uniform(0.7, 4) * rng.lognormal(0, rng.uniform(0.1, 0.5), len(chance))
    length *= rng.random(len(chance)) < chance
    since = np.arange(3 * DAY) - DAY - start[:, None]
    running = (since + 1).clip(0, length[:, None]) - since.clip(0, length[:, None])
    thirds = running.reshape(-1, 3, DAY)
    return np.ravel(sum(np.roll(thirds[:, part], part - 1, 0) for part in range(3)))


def _solar(rng: Generator, days: int) -> Array:
    clear = 1 / (1 + np.exp(-1.5 * drift(rng, days * DAY, 20) - rng.uniform(0, 1)))
    return np.asarray(
        np.resize(np.maximum(_bump(12.7, rng.uniform(2, 3.3)) - 0.1, 0), days * DAY) * clear
    )


def home(rng: Generator, day_types: Array, outdoor_c: Array) -> Array:
    days, hours = len(day_types), len(outdoor_c)
    present = ~stretches(rng, days, rng.uniform(0, 10), 18)
    activity = (_routines(rng)[day_types] * present[:, None]).ravel() * _habits(rng, day_types)
    activity *= np.exp(rng.uniform(0.1, 0.6) * drift(rng, hours, rng.uniform(1, 6)))
    uses = rng.poisson(activity * log_uniform(rng, 0.2, 1.5))
    cooking_w = smeared(rng.gamma(1.5 * uses + 1e-9, rng.uniform(200, 700)), [0.7, 0.3])
    demand_w = log_uniform(rng, 50, 400) * rng.lognormal(0, 0.12, hours)
    demand_w += activity * rng.uniform(100, 500) + cooking_w
    if rng.random() < 0.5:
        demand_w += _heating(rng, outdoor_c) * log_uniform(rng, 500, 5000)
    for chance in (1, rng.uniform(0.2, 0.9)):
        if rng.random() < 0.35:
            demand_w += _timed_load(rng, chance * present) * rng.uniform(1500, 6000)
    if rng.random() < 0.15:
        demand_w -= _solar(rng, days) * rng.uniform(1000, 7000)
    return demand_w


def flats(rng: Generator, day_types: Array, outdoor_c: Array) -> Array:
    hours, homes = len(outdoor_c), log_uniform(rng, 4, 200)
    activity = _routines(rng)[day_types].ravel() * _habits(rng, day_types) ** rng.random()
    activity *= np.exp(rng.uniform(0.02, 0.15) * drift(rng, hours, log_uniform(rng, 2, 300)))
    uses = homes * activity * rng.uniform(0.2, 0.8)
    demand_w = homes * (rng.uniform(80, 300) + activity * 150) + rng.gamma(uses, 700)
    return np.asarray(demand_w + homes * _heating(rng, outdoor_c) * 500 * (rng.random() < 0.25))


def _opening_hours(rng: Generator) -> Array:
    """[day types, DAY]: how busy a business is."""
    opens, closes, edge = rng.uniform(4, 11), rng.uniform(15, 23.5), log_uniform(rng, 0.15, 1.2)
    texture = rng.lognormal(0, rng.uniform(0, 0.2), DAY)

    def day(later: float, sooner: float, level: float) -> Array:
        inside = np.tanh((CLOCK - opens - later) / edge) - np.tanh((CLOCK - closes + sooner) / edge)
        return np.asarray(level * np.maximum(inside, 0) / 2 * texture)

    def weekend() -> Array:
        shorter = day(rng.uniform(0, 2), rng.uniform(-1, 4), rng.uniform(0.3, 1.1))
        return [day(0, 0, 0), shorter, day(0, 0, 1)][rng.choice(3, p=[0.35, 0.45, 0.2])]

    week = np.array([day(0, 0, 1)] * SATURDAY + [weekend(), weekend()])
    if rng.random() < 0.25:
        week[rng.integers(SATURDAY)] = weekend()
    return np.vstack([week, week[SUNDAY] if rng.random() < 0.75 else weekend()])


def business(rng: Generator, day_types: Array, outdoor_c: Array) -> Array:
    days, hours = len(day_types), len(outdoor_c)
    shut = stretches(rng, days, rng.uniform(0, 6) * rng.integers(2), 14)
    busy = _opening_hours(rng)[np.where(shut, HOLIDAY, day_types)].ravel()
    level = log_uniform(rng, 0.05, 1) * np.resize(rng.lognormal(0, 0.08, DAY), hours) + busy
    for memory in ((1, 8), (8, 600)):
        size = log_uniform(rng, 0.02, 0.2) * (memory[0] == 1 or rng.random() < 0.5)
        level *= np.exp(size * drift(rng, hours, log_uniform(rng, *memory)))
    level *= rng.lognormal(0, log_uniform(rng, 0.005, 0.1), hours)
    level += _heating(rng, outdoor_c) * rng.uniform(0, 0.4) * (rng.random() < 0.3)
    return np.asarray(level * log_uniform(rng, 3000, 200_000))


BUILDINGS: dict[str, Building] = {"home": home, "flats": flats, "business": business}
